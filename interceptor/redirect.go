package interceptor

import (
	"net/http"
	"net/url"
	"path"
)

// tidiesPath reports whether a router, such as http.ServeMux or Flask's, asks for the same
// request again with its slashes or dots put right. No handler has run, so that request is no
// duplicate. Any other redirect may follow a payment.
func tidiesPath(target string, status int, header http.Header) bool {
	if status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect {
		return false
	}
	asked, err := url.ParseRequestURI(target)
	if err != nil {
		return false
	}
	offered, err := url.Parse(header.Get("Location"))
	return err == nil && offered.RawQuery == asked.RawQuery &&
		offered.Path != asked.Path && path.Clean(offered.Path) == path.Clean(asked.Path)
}
