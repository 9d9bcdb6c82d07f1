package interceptor_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/interceptor"
	"github.com/onceward/onceward/interceptor/refusal"
)

func TestOnlyPostAndPatchAreChecked(t *testing.T) {
	t.Parallel()
	a := newApp(t, "rejecting")
	send := overHTTP(a.url())
	for _, method := range []string{"GET", "HEAD", "PUT", "DELETE", "OPTIONS"} {
		equal(t, method, send(call{method: method, token: "forged"}).status, http.StatusOK)
	}
	for _, method := range []string{"POST", "PATCH", "post"} {
		send.expect(t, call{method: method}, refused(refusal.KeyUnresolved))
	}
	a.ran(5)
}

func TestARoutersOwnRedirectIsNoRun(t *testing.T) {
	t.Parallel()
	for api := range repeats {
		a := newApp(t, api)
		router := http.NewServeMux()
		router.HandleFunc("/orders/", func(w http.ResponseWriter, _ *http.Request) { write(w, "ordered") })
		a.handler = router.ServeHTTP
		url := a.url()
		for _, untidy := range []string{"/orders", "//orders/", "/x/../orders/"} {
			request := call{key: untidy}.request(url)
			request.URL.Path = untidy
			equal(t, api+" "+untidy, fetch(&http.Client{Transport: plainClient.Transport}, request).body, "ordered")
		}
	}
}

func TestTheHandlerReadsTheBodyIntact(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"replaying", "rejecting", "open"} {
		a := newApp(t, api)
		a.handler = func(w http.ResponseWriter, r *http.Request) { must(io.Copy(w, r.Body)) }
		url := a.url()
		for _, size := range []int{1, 64 << 10, 1<<20 + 1} {
			for _, length := range []int64{int64(size), -1} {
				body := make([]byte, size)
				must(rand.Read(body))
				request := call{key: rand.Text(), body: string(body)}.request(url)
				request.ContentLength = length
				equal(t, fmt.Sprint(api, " echoes ", size), fetch(plainClient, request).body == string(body), true)
			}
		}
	}
}

func TestUnreadableBodiesClaimNothing(t *testing.T) {
	t.Parallel()
	a := newApp(t, "replaying", interceptor.WithMaxBodyBytes(10))
	for name, test := range map[string]struct {
		body   io.Reader
		length int64
		want   int
	}{
		"past the limit, length unknown": {strings.NewReader("12345678901"), -1, 413},
		"a huge declared length":         {strings.NewReader("1"), 1 << 50, 413},
		"past an outer limit":            {http.MaxBytesReader(nil, io.NopCloser(strings.NewReader("123")), 2), -1, 413},
		"cut short":                      {iotest.ErrReader(io.ErrUnexpectedEOF), 5, 400},
		"consumed earlier":               {strings.NewReader(""), 5, 500},
	} {
		request, response := keyed.request(""), httptest.NewRecorder()
		request.Body, request.ContentLength = io.NopCloser(test.body), test.length
		a.httpHandler().ServeHTTP(response, request)
		equal(t, name, response.Code, test.want)
		equal(t, name, response.Header().Get("Content-Type"), refusal.ProblemContentType)
	}
	equal(t, "checks", a.link.count("CheckAndClaim"), 0)
	overHTTP(a.url()).expect(t, call{key: "k", body: "1234567890"}, fresh("run 1"))
}

func TestAFormParsedEarlierIsStillCompared(t *testing.T) {
	t.Parallel()
	a := newApp(t, "replaying")
	a.outer = func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(w, must(r, r.ParseForm())) })
	}
	send := overHTTP(a.url())
	form := map[string]string{"Content-Type": "application/x-www-form-urlencoded"}
	send.expect(t, call{key: "k", body: "amount=1", headers: form}, fresh("run 1"))
	send.expect(t, call{key: "k", body: "amount=1", headers: form}, replayed("run 1"))
	send.expect(t, call{key: "k", body: "amount=900", headers: form}, refused(refusal.KeyReused))
}

func TestTheTargetIsComparedAsSent(t *testing.T) {
	t.Parallel()
	a := newApp(t, "replaying")
	a.outer = func(next http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("/eu/", http.StripPrefix("/eu", next))
		mux.Handle("/us/", http.StripPrefix("/us", next))
		return mux
	}
	send := overHTTP(a.url())
	send.expect(t, call{key: "k", op: "eu/pay?preview=1&x=2"}, fresh("run 1"))
	send.expect(t, call{key: "k", op: "eu/pay?x=2&preview=1"}, replayed("run 1"))
	send.expect(t, call{key: "k", op: "eu/pay"}, refused(refusal.KeyReused))
	send.expect(t, call{key: "k", op: "us/pay?preview=1&x=2"}, refused(refusal.KeyReused))
}

func TestAnUploadReplaysUnderANewBoundary(t *testing.T) {
	t.Parallel()
	upload := func(content string) call {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		must(io.WriteString(must(form.CreateFormFile("file", "a.txt")), content))
		must(form, form.Close())
		return call{key: "k", body: body.String(), headers: map[string]string{"Content-Type": form.FormDataContentType()}}
	}
	a := newApp(t, "replaying")
	files := make(chan *multipart.FileHeader, 3)
	a.handler = func(_ http.ResponseWriter, r *http.Request) {
		files <- must(r, r.ParseMultipartForm(0)).MultipartForm.File["file"][0]
	}
	send := overHTTP(a.url())
	send.expect(t, upload("abc"), fresh(""))
	send.expect(t, upload("abc"), replayed(""))
	send.expect(t, upload("abd"), refused(refusal.KeyReused))
	_, err := (<-files).Open()
	equal(t, "the temporary file is gone", errors.Is(err, fs.ErrNotExist), true)
}

func TestBytesThatAreNotUTF8NeitherFailNorCollide(t *testing.T) {
	t.Parallel()
	a := newApp(t, "replaying")
	a.link.service = pb.NewCheckServiceClient(dial(t, onceward.GRPCAddr()))
	a.handler = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Name", "caf\xe9") }
	url := a.url()
	calls := []call{
		{key: "\xff"}, {key: "\xfe"}, {key: "\ufffd"}, {key: "\ufffd_w"}, {key: "ÿ"},
		{key: "k", token: "\xff"}, {key: "k", token: "\xfe"},
		{key: "k", op: "pay?q=\xff", headers: map[string]string{"User-Agent": "\xc3"}},
	}
	for _, c := range calls {
		equal(t, "first", c.to(url).outcome, fresh(""))
		again := c.to(url)
		equal(t, "retry", again.outcome, replayed(""))
		equal(t, "header", again.header.Get("X-Name"), "caf\xe9")
	}
	overHTTP(url).expect(t, call{key: "k", op: "pay?q=\xfe"}, refused(refusal.KeyReused))
	a.ran(len(calls))
}

func TestANestedRefusalDoesNotRefundTheRunningRequest(t *testing.T) {
	t.Parallel()
	inner, outer := newApp(t, "rejecting"), newApp(t, "rejecting")
	outer.handler = func(w http.ResponseWriter, r *http.Request) {
		inner.httpHandler().ServeHTTP(w, call{ctx: r.Context()}.request(""))
	}
	undone := 0
	ctx := interceptor.OnReject(t.Context(), func() { undone++ })
	outer.httpHandler().ServeHTTP(httptest.NewRecorder(), call{ctx: ctx, key: "k"}.request(""))
	equal(t, "undos after a run", undone, 0)
	for range 2 {
		inner.httpHandler().ServeHTTP(httptest.NewRecorder(), call{ctx: ctx}.request(""))
	}
	equal(t, "undos after two refusals", undone, 1)
}
