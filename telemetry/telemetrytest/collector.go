// Package telemetrytest is an OTLP collector for tests, on loopback.
package telemetrytest

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metricservice "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	otlptrace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// A Span is one that has arrived.
type Span struct {
	Trace, ID, Parent string
	Name              string
	Start, End        time.Time
	Failed            bool
	Attributes        map[string]string // its resource's too
}

// A Collector takes OTLP over both HTTP and gRPC at one address.
type Collector struct {
	URL string

	mu        sync.Mutex
	spans     []Span
	metrics   []string
	overGRPC  bool
	lastToken string
}

// Isolate clears the test's OTEL_* variables, so that it sends nothing to a collector of the user's.
func Isolate(t testing.TB) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
}

// Start returns a collector, and makes the test's OTEL_* variables name it.
func Start(t testing.TB) *Collector {
	c, rpc := &Collector{}, grpc.NewServer()
	traceservice.RegisterTraceServiceServer(rpc, traceService{Collector: c})
	metricservice.RegisterMetricsServiceServer(rpc, metricService{Collector: c})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isGRPC := strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
		c.mu.Lock()
		c.overGRPC, c.lastToken = isGRPC, r.Header.Get("Authorization")
		c.mu.Unlock()
		if isGRPC {
			rpc.ServeHTTP(w, r)
		} else if err := c.take(r); err != nil {
			t.Errorf("the collector cannot read a request to %s: %v", r.URL.Path, err)
		}
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)

	c.URL = server.URL
	Isolate(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.URL)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "5")
	return c
}

func (c *Collector) take(r *http.Request) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	if r.URL.Path == "/v1/metrics" {
		var request metricservice.ExportMetricsServiceRequest
		err = proto.Unmarshal(body, &request)
		_, _ = metricService{Collector: c}.Export(r.Context(), &request)
		return err
	}
	var request traceservice.ExportTraceServiceRequest
	err = proto.Unmarshal(body, &request)
	_, _ = traceService{Collector: c}.Export(r.Context(), &request)
	return err
}

type traceService struct {
	traceservice.UnimplementedTraceServiceServer
	*Collector
}

func (s traceService) Export(_ context.Context, r *traceservice.ExportTraceServiceRequest) (*traceservice.ExportTraceServiceResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, resource := range r.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				attributes := map[string]string{}
				for _, pair := range slices.Concat(resource.Resource.GetAttributes(), span.Attributes) {
					attributes[pair.Key] = text(pair.Value)
				}
				s.spans = append(s.spans, Span{
					Trace: hex.EncodeToString(span.TraceId), ID: hex.EncodeToString(span.SpanId), Parent: hex.EncodeToString(span.ParentSpanId),
					Name: span.Name, Start: time.Unix(0, int64(span.StartTimeUnixNano)), End: time.Unix(0, int64(span.EndTimeUnixNano)),
					Failed: span.Status.GetCode() == otlptrace.Status_STATUS_CODE_ERROR, Attributes: attributes,
				})
			}
		}
	}
	return &traceservice.ExportTraceServiceResponse{}, nil
}

func text(value *common.AnyValue) string {
	switch v := value.Value.(type) {
	case *common.AnyValue_IntValue:
		return fmt.Sprint(v.IntValue)
	case *common.AnyValue_DoubleValue:
		return fmt.Sprint(v.DoubleValue)
	case *common.AnyValue_BoolValue:
		return fmt.Sprint(v.BoolValue)
	case *common.AnyValue_ArrayValue:
		var items []string
		for _, item := range v.ArrayValue.Values {
			items = append(items, text(item))
		}
		return strings.Join(items, ",")
	}
	return value.GetStringValue()
}

type metricService struct {
	metricservice.UnimplementedMetricsServiceServer
	*Collector
}

func (s metricService) Export(_ context.Context, r *metricservice.ExportMetricsServiceRequest) (*metricservice.ExportMetricsServiceResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, resource := range r.ResourceMetrics {
		for _, scope := range resource.ScopeMetrics {
			for _, metric := range scope.Metrics {
				s.metrics = append(s.metrics, metric.Name)
			}
		}
	}
	return &metricservice.ExportMetricsServiceResponse{}, nil
}

// Spans returns those that have arrived, in that order.
func (c *Collector) Spans() []Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// Metrics returns the names of those that have arrived.
func (c *Collector) Metrics() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.metrics)
}

// Last returns whether the last export came over gRPC, and its Authorization header.
func (c *Collector) Last() (overGRPC bool, authorization string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.overGRPC, c.lastToken
}
