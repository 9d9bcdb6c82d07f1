package interceptor_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/cors"

	"github.com/onceward/onceward/interceptor"
	"github.com/onceward/onceward/interceptor/refusal"
)

func write(w io.Writer, text string) { _, _ = io.WriteString(w, text) }

func flush(w http.ResponseWriter) { must(w, http.NewResponseController(w).Flush()) }

// Each handler also runs with no guard, and net/http's own answer is the expected one.
func TestResponsesAreWhatNetHTTPWouldSend(t *testing.T) {
	t.Parallel()
	for name, handler := range map[string]func(w http.ResponseWriter){
		"nothing":        func(http.ResponseWriter) {},
		"sniffed":        func(w http.ResponseWriter) { write(w, "<ht"); write(w, "ml><p>hello") },
		"binary":         func(w http.ResponseWriter) { write(w, "\x00\xff\xfe") },
		"sniffing off":   func(w http.ResponseWriter) { w.Header()["Content-Type"] = nil; write(w, "<html>") },
		"flushed empty":  func(w http.ResponseWriter) { flush(w); write(w, "<html>") },
		"flushed midway": func(w http.ResponseWriter) { write(w, "plain"); flush(w); write(w, "\x00") },
		"late header": func(w http.ResponseWriter) {
			w.WriteHeader(http.StatusCreated)
			w.Header().Set("X-Late", "1")
			write(w, "x")
		},
		"body after 204": func(w http.ResponseWriter) { w.WriteHeader(http.StatusNoContent); write(w, "x") },
		"early hints": func(w http.ResponseWriter) {
			w.Header().Set("Link", "</a>")
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusCreated)
		},
		"replaced outer":    func(w http.ResponseWriter) { w.Header().Set("Cache-Control", "private") },
		"removed outer":     func(w http.ResponseWriter) { w.Header().Del("Cache-Control") },
		"appended to outer": func(w http.ResponseWriter) { w.Header().Add("Cache-Control", "no-transform") },
		"redirect": func(w http.ResponseWriter) {
			w.Header().Set("Location", "/orders/7")
			w.Header().Set("Content-Disposition", `attachment; filename="x,y"`)
			w.Header()["X-List"] = []string{"b", "a", "b"}
			w.WriteHeader(http.StatusSeeOther)
		},
		"trailers": func(w http.ResponseWriter) {
			w.Header().Set("Trailer", "X-Sum")
			write(w, "x")
			w.Header().Set("X-Sum", "1")
		},
		"streamed trailers": func(w http.ResponseWriter) {
			write(w, "x")
			flush(w)
			w.Header().Set(http.TrailerPrefix+"X-Sum", "1")
		},
	} {
		t.Run(name, func(t *testing.T) {
			outer := func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					w.Header().Set("Cache-Control", "no-store")
					next.ServeHTTP(w, r)
				})
			}
			bare := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { handler(w) })
			want := keyed.to(serveHTTP(t, outer(bare)))
			for api, sends := range map[string]int{"rejecting": 1, "replaying": 2} {
				a := newApp(t, api)
				a.handler, a.outer = bare, outer
				url := a.url()
				for send := range sends {
					got := keyed.to(url)
					equal(t, "replayed", got.replayed, send == 1)
					if diff := cmp.Diff(essentials(want), essentials(got)); diff != "" {
						t.Errorf("%s, send %d (-bare +guarded):\n%s", api, send+1, diff)
					}
				}
				a.ran(1)
			}
		})
	}
}

func essentials(a answer) []string {
	header := a.header.Clone()
	for _, name := range []string{"Date", "Content-Length", interceptor.ReplayedHeader} {
		header.Del(name)
	}
	return []string{fmt.Sprint(a.status, a.err), fmt.Sprint(header), a.body, fmt.Sprint(a.trailer)}
}

func TestCookiesReachOnlyTheFirstCaller(t *testing.T) {
	t.Parallel()
	a := newApp(t, "replaying")
	a.handler = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Set-Cookie", "id=hush") }
	url := a.url()
	equal(t, "first", keyed.to(url).header.Get("Set-Cookie"), "id=hush")
	equal(t, "retry", keyed.to(url).header.Get("Set-Cookie"), "")
	_, report := a.link.sent()
	equal(t, "the service saw the cookie", strings.Contains(report.String(), "hush"), false)
}

func TestBrowsersGetTheirOwnCORSHeaders(t *testing.T) {
	t.Parallel()
	a := newApp(t, "replaying")
	a.outer = cors.New(cors.Options{
		AllowedOrigins: []string{"https://*.example"}, AllowedHeaders: []string{"*"}, ExposedHeaders: []string{interceptor.ReplayedHeader},
	}).Handler
	url := a.url()
	preflight := call{method: http.MethodOptions, headers: map[string]string{"Origin": "https://a.example", "Access-Control-Request-Method": "POST"}}
	equal(t, "preflight", preflight.to(url).status, http.StatusNoContent)
	for i, want := range []outcome{fresh("run 1"), replayed("run 1"), refused(refusal.KeyReused)} {
		origin := fmt.Sprintf("https://%d.example", i)
		got := call{key: "k", body: strconv.Itoa(i / 2), headers: map[string]string{"Origin": origin}}.to(url)
		equal(t, "outcome", got.outcome, want)
		equal(t, "allowed origin", strings.Join(got.header.Values("Access-Control-Allow-Origin"), " "), origin)
		equal(t, "exposed", strings.Join(got.header.Values("Access-Control-Expose-Headers"), " "), interceptor.ReplayedHeader)
	}
}

func TestAGzipResponseIsReplayedInAnAcceptedEncoding(t *testing.T) {
	t.Parallel()
	content := strings.Repeat("receipt ", 1000)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	write(packer, content)
	packer.Close()
	a := newApp(t, "replaying")
	a.handler = func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Length", strconv.Itoa(packed.Len()))
		write(w, packed.String())
	}
	url := a.url()
	for _, want := range []struct{ accept, encoding, body string }{
		{"gzip", "gzip", packed.String()}, {"identity", "", content}, {"gzip", "gzip", packed.String()},
	} {
		got := call{key: "k", headers: map[string]string{"Accept-Encoding": want.accept}}.to(url)
		equal(t, "body matches", got.body == want.body, true)
		equal(t, "encoding", got.header.Get("Content-Encoding"), want.encoding)
		equal(t, "length", got.header.Get("Content-Length"), strconv.Itoa(len(want.body)))
	}
	a.ran(1)
}

func TestALargeResponseStreamsAndIsNotRetained(t *testing.T) {
	t.Parallel()
	const pieces, size = 5, 1 << 20
	for _, piece := range []func(w http.ResponseWriter){
		func(w http.ResponseWriter) { write(w, strings.Repeat("x", size)); flush(w) },
		func(w http.ResponseWriter) { write(w, strings.Repeat("x", size)) },
	} {
		a := newApp(t, "replaying")
		read := make(chan struct{}, pieces)
		a.handler = func(w http.ResponseWriter, _ *http.Request) {
			for range pieces {
				piece(w)
				<-read
			}
		}
		url := a.url()
		response, err := plainClient.Do(keyed.request(url))
		if err != nil {
			close(read)
			t.Fatal(err)
		}
		total := int64(0)
		for range pieces {
			total += must(io.CopyN(io.Discard, response.Body, size-8192))
			read <- struct{}{}
		}
		equal(t, "bytes", total+must(io.Copy(io.Discard, response.Body)), pieces*size)
		response.Body.Close()
		overHTTP(url).expect(t, keyed, refused(refusal.ResponseNotRetained))
		a.ran(1)
	}
}

// These handlers answer in full and carry on, so only the recorder can settle in time.
func TestAnEarlyAnswerIsSettledBeforeItEnds(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		api    string
		answer func(w http.ResponseWriter)
		retry  outcome
	}{
		"no content":      {"replaying", func(w http.ResponseWriter) { w.WriteHeader(http.StatusNoContent) }, outcome{status: 204, replayed: true}},
		"declared length": {"replaying", func(w http.ResponseWriter) { w.Header().Set("Content-Length", "2"); flush(w); write(w, "ok") }, replayed("")},
		"400, replaying":  {"replaying", func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadRequest) }, outcome{status: 400}},
		"400, rejecting":  {"rejecting", func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadRequest) }, outcome{status: 400}},
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, test.api)
			a.link.set("Complete", slowly)
			a.handler = func(w http.ResponseWriter, _ *http.Request) {
				first := a.runs.Load() == 1
				test.answer(w)
				flush(w)
				if first {
					<-t.Context().Done()
				}
			}
			url := a.url()
			first, err := plainClient.Do(keyed.request(url))
			if err != nil {
				t.Fatal(err)
			}
			defer first.Body.Close()
			if first.StatusCode != http.StatusBadRequest {
				must(io.ReadAll(first.Body))
			}
			overHTTP(url).expect(t, keyed, test.retry)
		})
	}
}

func TestAHangUpDoesNotCutTheStoredResponse(t *testing.T) {
	t.Parallel()
	const lines = 200
	line := strings.Repeat("x", 1000)
	a := newApp(t, "replaying")
	callers := a.watchCallers()
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	a.handler = func(w http.ResponseWriter, _ *http.Request) {
		hangUp()
		<-(<-callers).Done()
		for range lines {
			must(io.WriteString(w, line))
			flush(w)
		}
	}
	url := a.url()
	call{ctx: ctx, key: "k"}.to(url)
	overHTTP(url).settlesTo(t, refusal.InProgress, replayed(""))
	equal(t, "stored bytes", len(keyed.to(url).body), lines*len(line))
}

func TestABrokenResponseIsNeverReplayed(t *testing.T) {
	t.Parallel()
	for name, handler := range map[string]http.HandlerFunc{
		"aborted":      func(w http.ResponseWriter, _ *http.Request) { write(w, "half"); flush(w); panic(http.ErrAbortHandler) },
		"late panic":   func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadRequest); panic("bug") },
		"short body":   func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9"); write(w, "half") },
		"weird status": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(799) },
		"hijacked": func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := w.(http.Hijacker).Hijack()
			write(must(conn, err), "HTTP/1.1 400 Bad Request\r\n\r\n")
			conn.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t, "replaying")
			a.handler = handler
			send := overHTTP(a.url())
			send(keyed)
			send.settlesTo(t, refusal.InProgress, refused(refusal.OutcomeUnknown))
			a.ran(1)
		})
	}
}

func TestSilenceAboutAnUnknownOutcomeIsNotSuccess(t *testing.T) {
	t.Parallel()
	for api := range repeats {
		a := newApp(t, api)
		a.handler = func(_ http.ResponseWriter, r *http.Request) { interceptor.MarkOutcomeUnknown(r.Context()) }
		overHTTP(a.url()).expect(t, keyed, refused(refusal.OutcomeUnknown))
	}
}
