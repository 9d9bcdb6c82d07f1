package limits

import "testing"

func TestOnlyCommasOutsideStringsAreJSONElements(t *testing.T) {
	for text, want := range map[string]int{
		``: 0, `[1,2,3]`: 2, `{"a":"x,y","b":[1,2]}`: 2, `["a\",b",1]`: 1, `["a\\",1,2]`: 2, `["a\\\",",1]`: 1, `[1,"cut, short\`: 1, `["",""]`: 1,
	} {
		if got := jsonElements([]byte(text)); got != want {
			t.Errorf("%s has %d, want %d", text, got, want)
		}
	}
}
