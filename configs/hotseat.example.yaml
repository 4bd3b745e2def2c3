# hotseat serve --config hotseat.example.yaml
#
# Every long flag of "hotseat serve --help" is a key. Relative paths start from this file's folder.
# Saving the file reloads the models and their settings.

host: 127.0.0.1
port: 8080

memory: 12GiB            # weights, KV cache and scratch of all the models together
sleep-idle-seconds: 10m  # unload a model that nobody uses
# cache-dir: cache       # keep conversations warm across restarts; the files hold prompts and replies

# Settings for every model, unless its entry has its own.
ctx-size: 8192

models:
  - model: HuggingFaceTB/SmolLM2-135M-Instruct # a hub name, pulled if need be
    alias: [small, gpt-4o-mini]                # the first is the model's id
    pinned: true                               # loaded at the start, and never unloaded to make room
    temp: 0.2

  # - model: models/coder-Q4_K_M.gguf
  #   alias: coder
  #   ctx-size: 32768
  #   chat-template-file: templates/coder.jinja

  # - model: ~/models # every .gguf file in a folder, watched for changes
