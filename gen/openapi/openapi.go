// Package openapi embeds the generated OpenAPI document.
package openapi

import _ "embed"

// Document describes the REST API in OpenAPI 2.0.
//
//go:embed onceward.swagger.json
var Document []byte
