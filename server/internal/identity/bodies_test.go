package identity

import (
	"fmt"
	"strings"
)

// listOf joins as many items as fit in size bytes, brackets included. There is always one.
func listOf(size int, brackets string, item func(i int) string) []byte {
	list := []byte(brackets[:1] + item(0))
	for i := 1; ; i++ {
		next := "," + item(i)
		if len(list)+len(next) >= size {
			return append(list, brackets[1])
		}
		list = append(list, next...)
	}
}

// scrambled maps 0, 1, 2… to distinct numbers in no order.
func scrambled(i int) uint32 { return uint32(i) * 2654435761 }

// orders is ordinary JSON, its members out of order.
func orders(size int) []byte {
	return listOf(size, "[]", func(i int) string {
		return fmt.Sprintf(`{"orderId":"ord_%08d","amount":1299.50,"currency":"EUR","customer":{"id":482913,"email":"ada@example.com"},`+
			`"items":[{"sku":"A-100","quantity":2}],"capture":true,"note":"Leave at the door\n"}`, i)
	})
}

// wideObject has names that are in no order and share a long prefix, the worst for sorting.
func wideObject(size int) []byte {
	return listOf(size, "{}", func(i int) string { return fmt.Sprintf(`"customer_%08x":0`, scrambled(i)) })
}

// deepObjects nests to the limit, with the members out of order at every level.
func deepObjects(size int) []byte {
	const open, shut = `{"b":`, `,"a":0}`
	depth := min(maxDepth-1, (size-3)/len(open+shut))
	nest := strings.Repeat(open, depth) + "0" + strings.Repeat(shut, depth)
	return listOf(size, "[]", func(int) string { return nest })
}

func numbers(size int) []byte {
	formats := []string{"%d", "%d.50", "-0.00%d", "%de-7", "%d000"}
	return listOf(size, "[]", func(i int) string { return fmt.Sprintf(formats[i%len(formats)], scrambled(i+1)>>(i%24)|1) })
}

// awkwardBodies are the shapes on which a careless reader is worse than linear.
func awkwardBodies(size int) map[string]*Request {
	return map[string]*Request{
		"members": post(string(wideObject(size))),
		"prefixes": post(string(listOf(size, "{}", func(i int) string {
			return fmt.Sprintf(`"%s%08x":0`, strings.Repeat("p", size/(2*radixFrom)), scrambled(i))
		}))),
		"nested":   post(strings.Repeat(`{"b":`, 999) + `"` + strings.Repeat("x", size) + `"` + strings.Repeat(`,"a":0}`, 999)),
		"exponent": post("10e" + strings.Repeat("9", size)),
		"zeros":    post("0." + strings.Repeat("0", size) + "1"),
		"digits":   post("[" + strings.Repeat("1,", size/2) + "1]"),
		"form":     post(strings.Repeat("b=1&a=2&", size/8), "Content-Type", formType),
	}
}
