import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.time.Instant;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Executors;

/**
 * Takes a payment at most once, over REST, with the JDK (17 or later) alone.
 *
 * <pre>
 * javac *.java
 * echo '{"amount":5}' | java Pay KEY [API]
 * </pre>
 */
public class Pay {
  static final String SERVER = "http://" + System.getenv().getOrDefault("ONCEWARD_HTTP_ADDR", "127.0.0.1:7401");
  static final Duration PATIENCE = Duration.ofSeconds(30); // An attemptId is honoured for 60 s.
  static final HttpClient HTTP = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

  record Request(String client, String method, String path, Map<String, String> headers, byte[] body) {}

  record Response(int status, List<Map.Entry<String, String>> headers, byte[] body) {}

  interface Work {
    Response run(String operationId) throws Exception;
  }

  /** Thrown by work that certainly had no effect. */
  static class NotStarted extends Exception {
    NotStarted(String message) {
      super(message);
    }
  }

  /** What a call came to. Its status is 0 if nothing readable arrived. */
  record Answer(int status, Json json) {
    String reason() {
      return json.get("details").items().stream()
          .filter(detail -> detail.get("domain").text().equals("onceward"))
          .map(detail -> detail.get("reason").text()).findFirst().orElse("");
    }
  }

  static Answer send(String api, String method, Map<String, ?> message) throws InterruptedException {
    var request = HttpRequest.newBuilder(URI.create(SERVER + "/v1/apis/" + api + ":" + method))
        .header("Grpc-Timeout", "5S").timeout(Duration.ofSeconds(6))
        .POST(HttpRequest.BodyPublishers.ofString(Json.write(message))).build();
    try {
      var response = HTTP.send(request, HttpResponse.BodyHandlers.ofString());
      return new Answer(response.statusCode(), Json.parse(response.body()));
    } catch (IOException | IllegalArgumentException e) {
      return new Answer(0, new Json(Map.of("message", e.toString())));
    }
  }

  /** Resends a call until it gets a verdict. All four calls are safe to repeat unchanged. */
  static Answer call(String api, String method, Map<String, ?> message) throws InterruptedException {
    for (var giveUp = Instant.now().plus(PATIENCE); ; Thread.sleep(1_000)) {
      var answer = send(api, method, message);
      boolean verdict = answer.status != 0 && answer.status < 500 || answer.reason().equals("POLICY_MISCONFIGURED");
      if (verdict || Instant.now().isAfter(giveUp)) return answer;
    }
  }

  /** A failure here must not replace the response: the work is done. */
  static void settle(String api, String method, Map<String, ?> message) {
    try {
      var answer = call(api, method, message);
      if (answer.status != 200) System.err.println(method + ": " + answer.json.get("message").text());
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  static Response problem(int status, String reason, List<Map.Entry<String, String>> headers) {
    return new Response(status, headers, Json.write(Map.of("reason", reason)).getBytes(UTF_8));
  }

  static Response refuse(Answer answer) {
    var reason = answer.reason();
    return switch (reason) {
      case "IN_PROGRESS", "OVERLOADED", "STORE_FULL" // Nothing ran now: the caller retries with the same key.
          -> problem(answer.status, reason, List.of(Map.entry("Retry-After", "1")));
      case "DUPLICATE_REQUEST", "RESPONSE_NOT_RETAINED", // It ran before.
          "OUTCOME_UNKNOWN", // It may have run: the caller must not try a new key.
          "KEY_UNRESOLVED", "KEY_REUSED", "REQUEST_INVALID", "REQUEST_TOO_LARGE" // The caller's mistake.
          -> problem(answer.status, reason, List.of());
      default -> { // Our fault. Never run the work unchecked.
        System.err.println("check failed: " + answer.json.value());
        yield problem(500, reason.isEmpty() ? "CHECK_FAILED" : reason, List.of());
      }
    };
  }

  /** Runs the work unless the request is a duplicate, and returns the response to send. */
  static Response once(String api, Request request, Work work) throws Exception {
    var answer = call(api, "checkAndClaim", Map.of(
        "client", request.client, "method", request.method, "path", request.path,
        "headers", request.headers, "bodyBytes", request.body,
        "attemptId", UUID.randomUUID().toString())); // Fresh for each incoming request, and the same in each resend.
    return switch (answer.status == 200 ? answer.json.get("decision").text() : "") {
      case "DECISION_PROCEED" -> runClaimed(api, answer.json, work);
      case "DECISION_REPLAY" -> replay(answer.json.get("response"));
      case "DECISION_PASS" -> work.run(UUID.randomUUID().toString());
      default -> refuse(answer);
    };
  }

  static Response runClaimed(String api, Json claim, Work work) {
    String token = claim.get("claimToken").text(), operationId = claim.get("operationId").text(), hold = claim.get("hold").text();
    var renewing = Executors.newSingleThreadScheduledExecutor();
    if (!hold.isEmpty()) {
      long every = Duration.parse("PT" + hold).toMillis() / 3;
      renewing.scheduleAtFixedRate(() -> settle(api, "renew", Map.of("claimToken", token)), every, every, MILLISECONDS);
    }
    try {
      var response = work.run(operationId);
      var headers = response.headers.stream().map(h -> Map.of("name", h.getKey(), "value", h.getValue())).toList();
      // A status in the policy's releaseOn frees the key.
      settle(api, "complete", Map.of("claimToken", token,
          "response", Map.of("status", response.status, "headers", headers, "bodyBytes", response.body)));
      return response;
    } catch (NotStarted e) {
      System.err.println("operation " + operationId + ": " + e.getMessage());
      settle(api, "release", Map.of("claimToken", token, "notStarted", true));
      return problem(503, "NOT_STARTED", List.of());
    } catch (Exception e) { // Never release: the money may have moved.
      System.err.println("operation " + operationId + ": " + e.getMessage());
      settle(api, "complete", Map.of("claimToken", token, "outcomeUnknown", true));
      return problem(502, "OUTCOME_UNKNOWN", List.of());
    } finally {
      renewing.shutdownNow();
    }
  }

  static Response replay(Json kept) {
    var headers = kept.get("headers").items().stream().map(h -> Map.entry(h.get("name").text(), h.get("value").text())).toList();
    var text = kept.get("body").text(); // A body comes back in the form it was stored in.
    var body = text.isEmpty() ? Base64.getDecoder().decode(kept.get("bodyBytes").text()) : text.getBytes(UTF_8);
    return new Response(Integer.parseInt(kept.get("status").text()), headers, body);
  }

  /** Stands in for a payment provider, which would take operationId as its own idempotency key. */
  static Response charge(String operationId, String body) throws Exception {
    if (body.contains("offline")) throw new NotStarted("the provider refused the connection");
    System.err.println("charging " + operationId);
    if (body.contains("slow")) Thread.sleep(10_000);
    if (body.contains("timeout")) throw new IOException("the provider did not answer");
    if (body.contains("declined")) return problem(402, "DECLINED", List.of());
    var receipt = Json.write(Map.of("payment", operationId)).getBytes(UTF_8);
    return new Response(201, List.of(Map.entry("Content-Type", "application/json")), receipt);
  }

  public static void main(String[] args) throws Exception {
    String key = args.length > 0 ? args[0] : "", api = args.length > 1 ? args[1] : "payments";
    String client = "alice"; // Whom your authentication found.
    var body = System.in.readAllBytes();
    var request = new Request(client, "POST", "/payments", Map.of("Idempotency-Key", key, "Content-Type", "application/json"), body);
    var response = once(api, request, operationId -> charge(operationId, new String(body, UTF_8)));
    System.out.println(response.status + " " + new String(response.body, UTF_8));
    response.headers.forEach(h -> System.out.println(h.getKey() + ": " + h.getValue()));
  }
}
