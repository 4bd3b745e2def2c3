// Package telemetry turns a server's requests into OpenTelemetry traces and metrics. It serves the metrics in
// Prometheus's format, and sends both to the collector that the standard OTEL_* variables name, if any.
//
// A request never waits for the collector: its spans join a bounded queue, and are dropped when that is full.
package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// name is the service's, unless OTEL_SERVICE_NAME gives another, and that of the provider and the instrumentation.
const name = "hotseat"

// Options are the settings that have no OTEL_* variable.
type Options struct {
	Content bool         // put prompts and replies in traces
	Logger  *slog.Logger // hears of a collector that fails; nil logs nothing
}

// A Telemetry records the requests of one server. Its methods are safe for concurrent use.
type Telemetry struct {
	tracer  trace.Tracer
	content bool
	metrics *metrics
	flushes []func(context.Context) error
}

// New returns a Telemetry that sends nothing anywhere. It only keeps metrics for [Telemetry.WriteMetrics].
func New() *Telemetry { return &Telemetry{tracer: noop.Tracer{}, metrics: newMetrics()} }

// FromEnvironment returns a Telemetry that exports as the OTEL_* variables say. With none set it is the same as [New].
// It fails if a variable makes no sense, and not if the collector is away.
func FromEnvironment(ctx context.Context, o Options) (*Telemetry, error) {
	traces, err := destinationOf("TRACES")
	if err != nil {
		return nil, err
	}
	metrics, err := destinationOf("METRICS")
	if err != nil {
		return nil, err
	}
	log := cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Content && traces == nil {
		log.Warn("--trace-content has no effect, as no traces are sent: set OTEL_EXPORTER_OTLP_ENDPOINT")
	}
	if traces == nil && metrics == nil {
		return New(), nil
	}

	service, err := resource.New(ctx, resource.WithAttributes(semconv.ServiceName(name), semconv.ServiceVersion(version())),
		resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("read OTEL_RESOURCE_ATTRIBUTES, a list such as key=value,key=value: %w", err)
	}
	t := &Telemetry{tracer: noop.Tracer{}, content: o.Content}
	var pushing []sdkmetric.Option
	if metrics != nil {
		exporter, err := metrics.metricExporter(ctx, log)
		if err != nil {
			return nil, fmt.Errorf("set up the export of metrics: %w", err)
		}
		pushing = []sdkmetric.Option{sdkmetric.WithResource(service), sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter))}
	}
	t.metrics = newMetrics(pushing...)
	t.flushes = append(t.flushes, t.metrics.provider.Shutdown)
	if traces != nil {
		exporter, err := traces.spanExporter(ctx, log)
		if err != nil {
			t.Shutdown(ctx)
			return nil, fmt.Errorf("set up the export of traces: %w", err)
		}
		provider := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(exporter))
		t.tracer, t.flushes = provider.Tracer(name), append(t.flushes, provider.Shutdown)
	}
	return t, nil
}

// Shutdown sends what is still queued, for as long as ctx allows.
func (t *Telemetry) Shutdown(ctx context.Context) {
	var flushing sync.WaitGroup
	for _, flush := range t.flushes {
		flushing.Go(func() { _ = flush(ctx) }) // the exporters log their own failures
	}
	flushing.Wait()
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return build.Main.Version
	}
	return ""
}
