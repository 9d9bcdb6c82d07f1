import static java.util.stream.Collectors.joining;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Enough JSON for Onceward's answers, since the JDK has none. In a service, use your own library. */
record Json(Object value) {
  private static final Pattern TOKEN = Pattern.compile("\"(?:[^\"\\\\]++|\\\\.)*+\"|[\\[\\]{}]|[-+.\\w]+");
  private static final Pattern ESCAPE = Pattern.compile("\\\\(u....|.)");

  /** An absent member reads as empty, since the server leaves out empty values. */
  Json get(String name) {
    return new Json(value instanceof Map<?, ?> members ? members.get(name) : null);
  }

  List<Json> items() {
    return value instanceof List<?> items ? items.stream().map(Json::new).toList() : List.of();
  }

  String text() {
    return value instanceof String text ? text : "";
  }

  static Json parse(String json) {
    return new Json(read(new ArrayDeque<>(TOKEN.matcher(json).results().map(MatchResult::group).toList())));
  }

  private static Object read(Deque<String> tokens) {
    if (tokens.isEmpty()) throw new IllegalArgumentException("the JSON ends too soon");
    var token = tokens.pop();
    if (token.equals("{")) {
      var members = new HashMap<Object, Object>();
      while (!"}".equals(tokens.peek())) members.put(read(tokens), read(tokens));
      tokens.pop();
      return members;
    }
    if (token.equals("[")) {
      var items = new ArrayList<Object>();
      while (!"]".equals(tokens.peek())) items.add(read(tokens));
      tokens.pop();
      return items;
    }
    if (!token.startsWith("\"")) return token;
    return ESCAPE.matcher(token.substring(1, token.length() - 1)).replaceAll(m -> Matcher.quoteReplacement(unescape(m.group(1))));
  }

  private static String unescape(String escape) {
    if (escape.length() > 1) return String.valueOf((char) Integer.parseInt(escape.substring(1), 16));
    int control = "bfnrt".indexOf(escape);
    return control < 0 ? escape : "\b\f\n\r\t".substring(control, control + 1);
  }

  /** Writes maps, lists, strings, numbers and booleans, and bytes as base64. */
  static String write(Object value) {
    if (value instanceof Map<?, ?> members) {
      return members.entrySet().stream().map(m -> write(m.getKey()) + ":" + write(m.getValue())).collect(joining(",", "{", "}"));
    }
    if (value instanceof List<?> items) return items.stream().map(Json::write).collect(joining(",", "[", "]"));
    if (value instanceof byte[] bytes) return '"' + Base64.getEncoder().encodeToString(bytes) + '"';
    if (!(value instanceof String text)) return value.toString();
    return text.chars().mapToObj(c -> c < ' ' || c == '"' || c == '\\' ? "\\u%04x".formatted(c) : String.valueOf((char) c))
        .collect(joining("", "\"", "\""));
  }
}
