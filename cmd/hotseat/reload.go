package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/hotseat/hotseat/cmd/hotseat/internal/watch"
	"github.com/hotseat/hotseat/configs"
	"github.com/hotseat/hotseat/pool"
)

// servedModels keeps a gateway's pool in step with its configuration.
type servedModels struct {
	from    configs.Sources
	started *configs.Config
	locator *locator
	log     *slog.Logger
	pool    *pool.Pool

	current atomic.Pointer[configs.Config]
	watcher *watch.Watcher // nil if there is nothing to watch, or no way to
	changes chan struct{}
	mu      sync.Mutex // one reload at a time
}

func newServedModels(from configs.Sources, config *configs.Config, log *slog.Logger) *servedModels {
	s := &servedModels{from: from, started: config, locator: newLocator(), log: log, changes: make(chan struct{}, 1)}
	s.current.Store(config)
	s.watch(config.Files)
	return s
}

// open pulls what is missing and makes the pool.
func (s *servedModels) open(ctx context.Context, downloading func()) error {
	first := locator{hub: s.locator.hub, downloading: downloading}
	sources, err := first.sources(ctx, s.started.Models)
	if err != nil {
		return err
	}
	s.pool, err = openPool(s.started, sources, s.discover, s.log)
	return err
}

func (s *servedModels) close() {
	if s.watcher != nil {
		s.watcher.Close()
	}
	if s.pool != nil {
		s.pool.Close()
	}
}

// discover offers the pulled models for as long as the configuration names none.
func (s *servedModels) discover() ([]pool.Source, error) {
	config := s.current.Load()
	if len(config.Models) > 0 {
		return nil, nil
	}
	return s.locator.pulled(config.Tuning)
}

// watch follows the files. Without it, as when the system's watches are used up, SIGHUP still reloads.
func (s *servedModels) watch(files []string) {
	var err error
	if s.watcher == nil && len(files) > 0 {
		s.watcher, err = watch.New(func() {
			select {
			case s.changes <- struct{}{}:
			default:
			}
		})
	}
	if s.watcher != nil {
		err = s.watcher.Set(files)
	}
	if err != nil {
		s.log.Warn("cannot watch the configuration; send SIGHUP after changing it", "error", err)
	}
}

func (s *servedModels) reloadOnChange(ctx context.Context, hangups <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		case <-s.changes:
		}
		_ = s.reload(ctx) // it logs its failure
	}
}

// reload applies the configuration as it is now. If that fails, the one before stays in force.
func (s *servedModels) reload(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	config, err := configs.Load(s.from)
	if err == nil {
		s.watch(config.Files)
		err = s.apply(ctx, config)
	}
	if err != nil {
		s.log.Error("keeping the working configuration: " + err.Error())
		return err
	}
	if old := s.started; !reflect.DeepEqual(old.Server, config.Server) || !reflect.DeepEqual(old.Pool, config.Pool) ||
		!reflect.DeepEqual(old.Compute, config.Compute) || old.Log != config.Log {
		err = errors.New("reloaded the models, but the changes to keys, database, address, memory, cache, threads or log are not in force; restart to apply them")
		s.log.Warn(err.Error())
		return err
	}
	s.log.Info("reloaded the configuration")
	return nil
}

func (s *servedModels) apply(ctx context.Context, config *configs.Config) error {
	sources, err := s.locator.sources(ctx, config.Models)
	if err != nil {
		return err
	}
	before := s.current.Swap(config) // the pool calls discover as it reloads
	if err := s.pool.Reload(sources); err != nil {
		s.current.Store(before)
		return err
	}
	return nil
}
