package oncefiber

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"

	"github.com/onceward/onceward/interceptor"
)

// describe copies all that it takes, because Fiber reuses its buffers and a check can outlive
// its request.
func describe(c fiber.Ctx, endpoint *interceptor.Endpoint, client func(fiber.Ctx) (string, error)) (interceptor.Request, error) {
	name, err := client(c)
	if err != nil {
		return interceptor.Request{}, err
	}
	source := c.Request()
	var body []byte
	if source.IsBodyStream() {
		if body, err = endpoint.ReadBody(source.BodyStream(), int64(source.Header.ContentLength())); err != nil {
			c.Response().SetConnectionClose() // the rest of the body is unread
			return interceptor.Request{}, err
		}
		source.SetBody(body)
	} else {
		body = bytes.Clone(source.Body())
	}

	var text strings.Builder // one allocation for every string
	text.Grow(len(name) + len(source.Header.RequestURI()) + len(source.Header.RawHeaders()))
	keep := func(p []byte) string {
		start := text.Len()
		text.Write(p)
		return text.String()[start:]
	}
	request := interceptor.Request{
		Client: keep([]byte(name)), Method: c.Method(), Path: keep(source.Header.RequestURI()), Body: body,
		Headers: make(map[string]string, bytes.Count(source.Header.RawHeaders(), []byte("\n"))),
	}
	for key, value := range source.Header.All() {
		if earlier, repeated := request.Headers[string(key)]; repeated {
			request.Headers[string(key)] = earlier + ", " + string(value)
		} else {
			request.Headers[keep(key)] = keep(value)
		}
	}
	return request, nil
}

// headersOf leaves out the content type, for which Fiber reports a default that nobody set.
func headersOf(response *fasthttp.Response) http.Header {
	header := http.Header{}
	for key, value := range response.Header.All() {
		if string(key) != fiber.HeaderContentType && string(key) != fiber.HeaderSetCookie {
			header.Add(string(key), string(value))
		}
	}
	return header
}

// writer takes a refusal or a replay. header starts as outer middleware left it.
type writer struct {
	response *fasthttp.Response
	header   http.Header
}

func (w *writer) Header() http.Header { return w.header }

func (w *writer) WriteHeader(status int) {
	for name := range headersOf(w.response) {
		w.response.Header.Del(name)
	}
	for name, values := range w.header {
		if !strings.HasPrefix(name, http.TrailerPrefix) {
			for _, value := range values {
				w.response.Header.Add(name, value)
			}
		}
	}
	w.response.SetStatusCode(status)
	w.response.ResetBody()
}

func (w *writer) Write(p []byte) (int, error) {
	w.response.AppendBody(p)
	return len(p), nil
}
