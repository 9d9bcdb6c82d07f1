package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"
)

// browserHeaders are what a browser's request has gathered once it is past a CDN and a balancer.
var browserHeaders = strings.ReplaceAll(`Accept: application/json, text/plain, */*
Accept-Encoding: gzip, deflate, br, zstd
Accept-Language: en-GB,en;q=0.9
Origin: https://shop.example
Priority: u=1, i
Referer: https://shop.example/checkout/review
Sec-Ch-Ua: "Chromium";v="140", "Not=A?Brand";v="24"
Sec-Ch-Ua-Mobile: ?0
Sec-Ch-Ua-Platform: "Linux"
Sec-Fetch-Dest: empty
Sec-Fetch-Mode: cors
Sec-Fetch-Site: same-origin
User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36
Via: 1.1 edge
X-Forwarded-For: 203.0.113.7, 198.51.100.20
X-Forwarded-Host: shop.example
X-Forwarded-Port: 443
X-Forwarded-Proto: https
X-Real-Ip: 203.0.113.7
X-Request-Id: 6f1c2a4e9b7d4c0e8a3b5d7f9e1c2a4b
`, "\n", "\r\n")

// httpConn is a kept-alive connection. It is lean because the load shares the servers' cores.
type httpConn struct {
	conn   net.Conn
	reader *bufio.Reader
	path   string
	// headers are lines to send beside the few that every request has.
	headers  string
	body     []byte
	request  []byte
	response fasthttp.Response
}

func (c *httpConn) post(key string) error {
	c.request = append(append(c.request[:0], "POST "...), c.path...)
	c.request = append(c.request, " HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"+
		clientHeader+": "+clientName+"\r\n"+keyHeader+": "...)
	c.request = strconv.AppendInt(append(append(c.request, key...), "\r\nContent-Length: "...), int64(len(c.body)), 10)
	c.request = append(append(append(append(c.request, "\r\n"...), c.headers...), "\r\n"...), c.body...)
	if _, err := c.conn.Write(c.request); err != nil {
		return err
	}
	return c.response.Read(c.reader)
}

func (c *httpConn) expect(status int, text []byte) error {
	if c.response.StatusCode() != status || !bytes.Contains(c.response.Body(), text) {
		return fmt.Errorf("want %d with %s, got %d %.300s", status, text, c.response.StatusCode(), c.response.Body())
	}
	return nil
}

func (r *rig) overHTTP(address, path string, call func(c *httpConn, serial int64, duplicate bool) error) *workload {
	return &workload{connect: func() (caller, error) {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return nil, err
		}
		r.atStop(func() { _ = conn.Close() })
		c := &httpConn{conn: conn, reader: bufio.NewReaderSize(conn, 64<<10), path: path, headers: r.headers}
		return func(serial int64, duplicate bool) error { return call(c, serial, duplicate) }, nil
	}}
}

var duplicateReason = []byte("DUPLICATE_REQUEST")

// orders posts to a guarded shop. Each answer must quote its own order, and the audit of the
// shop's runs shows that the duplicates' answers were replays.
func (r *rig) orders(address, api string, shop addresses) *workload {
	w := r.overHTTP(address, "/"+api, func(c *httpConn, serial int64, duplicate bool) error {
		c.body = appendOrder(c.body[:0], serial)
		if err := c.post(keyOf(serial)); err != nil {
			return err
		}
		if duplicate && api == rejectAPI {
			return c.expect(http.StatusConflict, duplicateReason)
		}
		return c.expect(http.StatusCreated, c.body)
	})
	w.runs = shop.runs
	return w
}

// openCheck appends a check as JSON, all but its closing brace.
func openCheck(body []byte, key string) []byte {
	return fmt.Appendf(body, `{"client":%q,"method":"POST","path":"/orders","headers":{%q:%q}`, clientName, keyHeader, key)
}

func (r *rig) restClaims(address string) *workload {
	proceed := []byte("DECISION_PROCEED")
	return r.overHTTP(address, "/v1/apis/"+rejectAPI+":checkAndClaim", func(c *httpConn, serial int64, duplicate bool) error {
		key := keyOf(serial)
		c.body = append(openCheck(c.body[:0], key), '}')
		if err := c.post(key); err != nil {
			return err
		}
		if duplicate {
			return c.expect(http.StatusConflict, duplicateReason)
		}
		return c.expect(http.StatusOK, proceed)
	})
}
