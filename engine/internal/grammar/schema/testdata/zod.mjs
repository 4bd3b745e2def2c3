// Prints the schemas of zod.json. With zod 4 installed: node zod.mjs > zod.json
import { z } from "zod";

const tree = z.object({ name: z.string().min(1).max(524288), get children() { return z.array(tree).max(10000); } });
const cat = z.object({ kind: z.literal("cat"), lives: z.int().min(0).max(9) });
const dog = z.strictObject({ kind: z.literal("dog"), colour: z.enum(["red", "green"]).nullish() });

export const types = {
  tree,
  tagged: z.array(z.discriminatedUnion("kind", [cat, dog])),
  union: z.union([cat, dog, z.int(), z.null()]),
  both: z.intersection(z.looseObject({ a: z.string() }), z.looseObject({ b: z.boolean().optional() })),
  joined: z.intersection(z.object({ a: z.string() }), z.object({ b: z.boolean() })),
  tuple: z.tuple([z.string(), z.literal([1, "a", null])], z.boolean()),
  numbers: z.tuple([z.int(), z.int32(), z.float32(), z.float64(), z.number().gt(0.1).lt(0.2), z.int().multipleOf(15)]),
  record: z.record(z.string().regex(/^[a-z]+$/), z.unknown()),
  keyed: z.record(z.enum(["a", "b"]), z.int()),
  partial: z.partialRecord(z.enum(["a", "b"]), z.int()),
  extra: z.object({ a: z.never().optional() }).catchall(z.int()),
  affixes: z.string().startsWith("a.").includes("m").endsWith("z").max(8),
  lowercase: z.string().lowercase(),
  template: z.templateLiteral([z.number(), z.enum(["px", "em"])]),
  password: z.string().regex(/^(?=.*\d)(?=.*[A-Z]).{8,12}$/),
  json: z.json(),
  times: z.tuple([z.iso.date(), z.iso.time(), z.iso.datetime(), z.iso.datetime({ offset: true })]),
  local: z.iso.datetime({ local: true }),
  duration: z.iso.duration(),
  email: z.email(),
  url: z.url(),
  hostname: z.hostname(),
  ids: z.tuple([z.uuid(), z.uuidv7(), z.guid(), z.cuid2(), z.ulid(), z.nanoid()]),
  addresses: z.tuple([z.ipv4(), z.ipv6(), z.cidrv4(), z.e164()]),
  encodings: z.tuple([z.base64(), z.hex(), z.hash("md5")]),
  emoji: z.emoji(),
};

const lines = Object.entries(types).map(([name, type]) => `"${name}":${JSON.stringify(z.toJSONSchema(type))}`);
console.log(`{\n${lines.join(",\n")}\n}`);
