package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/onceward/onceward/interceptor/refusal"
)

type route struct {
	routeConfig
	checked   http.Handler // for POST and PATCH; nil on an unchecked route
	streaming http.Handler
}

type router struct {
	routes []*route // longest prefix first
	shared settings
	bodies bodyBudget
}

func (rt *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route, refused := rt.match(r)
	applied := &rt.shared
	if refused == nil {
		applied = &route.settings
	}
	out := &callerWriter{ResponseWriter: w, request: r, settings: applied}
	if r.ContentLength != 0 {
		out.allowForBody()
	}
	// net/http sends the end of the response after the handler has returned.
	defer out.allowForWrite()

	r = r.WithContext(r.Context()) // a copy, as net/http still needs the Body that it made
	keepOnlyWebSocketUpgrade(r)
	switch {
	case refused != nil:
		out.refuse(refused)
	case route.checked != nil && isChecked(r.Method):
		if r.ContentLength < 0 || r.ContentLength > unmeteredBytes {
			body := &meteredBody{ReadCloser: r.Body, budget: &rt.bodies, caller: out}
			defer body.refund()
			r.Body = body
		}
		defer out.explainAbort()
		route.checked.ServeHTTP(out, r)
	default:
		if r.ContentLength != 0 {
			out.upload = &pacedBody{ReadCloser: r.Body, caller: out}
			defer out.upload.stopPacing()
			r.Body = out.upload
		}
		route.streaming.ServeHTTP(out, r)
	}
}

func (rt *router) match(r *http.Request) (*route, *refusal.Error) {
	path := pathAsSent(r.URL)
	if r.Method == http.MethodConnect || !strings.HasPrefix(path, "/") {
		return nil, refusal.New(refusal.RequestInvalid, "the proxy forwards requests for paths and opens no tunnels")
	}
	// HTTP/2 can carry a space, which would split an HTTP/1.1 request line.
	if strings.Contains(r.RequestURI, " ") {
		return nil, refusal.New(refusal.RequestInvalid, "the path or query has a space that is not percent-encoded")
	}
	folded, err := foldPath(path)
	if err != nil {
		return nil, refusal.New(refusal.RequestInvalid, err.Error())
	}
	disguised := !isChecked(r.Method) && overridesToChecked(r)
	route, refused := rt.choose(path, folded, disguised || isChecked(r.Method))
	if refused == nil && disguised && route.checked != nil {
		return nil, refusal.New(refusal.RequestInvalid, "a method override asks for POST or PATCH; send that method itself")
	}
	return route, refused
}

// choose takes the longest prefix under the most lenient reading of the path. A stricter backend
// may read it as any shorter one, down to the prefix that it spells exactly. If one of those is
// guarded, a write could escape that route's rules.
func (rt *router) choose(path, folded string, writes bool) (*route, *refusal.Error) {
	var chosen *route
	for _, candidate := range rt.routes {
		guards := writes && candidate.checked != nil
		switch {
		case !covers(candidate.prefix.folded, folded) && (!guards || !addsFormat(candidate.prefix.folded, folded)):
			continue
		case chosen == nil:
			chosen = candidate
		case guards:
			return nil, refusal.New(refusal.RequestInvalid,
				fmt.Sprintf("the path could belong to %s or to %s; spell it as the route does", chosen.prefix, candidate.prefix))
		}
		if covers(candidate.prefix.exact, path) {
			break
		}
	}
	if chosen == nil {
		refused := refusal.New(refusal.RequestInvalid, "no route covers this path")
		refused.HTTPStatus = http.StatusNotFound
		return nil, refused
	}
	return chosen, nil
}

func isChecked(method string) bool {
	return strings.EqualFold(method, http.MethodPost) || strings.EqualFold(method, http.MethodPatch)
}

// overridesToChecked reports whether a backend that honours method overrides would take the
// request for a POST or PATCH.
func overridesToChecked(r *http.Request) bool {
	namesChecked := func(list string) bool {
		return slices.ContainsFunc(strings.Split(list, ","), func(method string) bool { return isChecked(strings.TrimSpace(method)) })
	}
	for name, values := range r.Header {
		if isOneOf(name, methodOverrideHeaders) && slices.ContainsFunc(values, namesChecked) {
			return true
		}
	}
	for pair := range strings.FieldsFuncSeq(r.URL.RawQuery, func(c rune) bool { return c == '&' || c == ';' }) {
		if name, value, _ := strings.Cut(pair, "="); strings.EqualFold(decodePercents(name), "_method") && namesChecked(decodePercents(value)) {
			return true
		}
	}
	return false
}
