package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strconv"

	"github.com/valyala/fasthttp"
)

// httpConn is a kept-alive connection. It is lean because the load shares the servers' cores.
type httpConn struct {
	conn     net.Conn
	reader   *bufio.Reader
	path     string
	body     []byte
	request  []byte
	response fasthttp.Response
}

func (c *httpConn) post(key string) error {
	c.request = append(append(c.request[:0], "POST "...), c.path...)
	c.request = append(c.request, " HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"+
		clientHeader+": "+clientName+"\r\n"+keyHeader+": "...)
	c.request = strconv.AppendInt(append(append(c.request, key...), "\r\nContent-Length: "...), int64(len(c.body)), 10)
	c.request = append(append(c.request, "\r\n\r\n"...), c.body...)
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
		c := &httpConn{conn: conn, reader: bufio.NewReaderSize(conn, 64<<10), path: path}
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
