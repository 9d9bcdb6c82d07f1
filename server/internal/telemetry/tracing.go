package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// TracesFromEnvironment builds what the standard OTEL_ variables ask for. It returns nil
// unless they name an exporter or an endpoint, so that nothing is sent anywhere unasked.
func TracesFromEnvironment(ctx context.Context) (*sdktrace.TracerProvider, error) {
	kind := strings.ToLower(os.Getenv("OTEL_TRACES_EXPORTER"))
	asked := kind != "" || otlpSetting("ENDPOINT") != ""
	if !asked || kind == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	if kind != "" && kind != "otlp" {
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; use otlp or none", kind)
	}
	var exporter sdktrace.SpanExporter
	var err error
	switch protocol := otlpSetting("PROTOCOL"); protocol {
	case "grpc":
		exporter, err = otlptracegrpc.New(ctx)
	case "", "http/protobuf":
		exporter, err = otlptracehttp.New(ctx)
	default:
		err = fmt.Errorf("the OTLP protocol is %q; use grpc or http/protobuf", protocol)
	}
	if err != nil {
		return nil, err
	}
	self, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", namespace)), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(self)), nil
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}
