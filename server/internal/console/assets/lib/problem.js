// What went wrong, in a shape that forms and pages can show.

export const Code = { NOT_FOUND: 5, ALREADY_EXISTS: 6, PERMISSION_DENIED: 7, ABORTED: 10, UNAUTHENTICATED: 16 };

export class Problem extends Error {
  /** violations are {field, description}. extra is content to show under the message. */
  constructor(message, { code, violations = [], extra } = {}) {
    super(message);
    Object.assign(this, { code, violations, extra });
  }
}

export const invalid = (field, description) => new Problem(description, { violations: [{ field, description }] });

export async function problemOf(response) {
  // A load balancer's error page is not JSON.
  const status = await response.json().catch(() => null);
  const details = status?.details ?? [];
  const message = status?.message ?? `The server answered with status ${response.status}.`;
  const cause = details.find((detail) => detail.metadata?.cause)?.metadata.cause;
  return new Problem(cause && !message.endsWith(cause) ? `${message}: ${cause}` : message, {
    code: status?.code,
    violations: details.flatMap((detail) => detail.fieldViolations ?? []),
  });
}

/** A catch handler that handles one gRPC code and throws the rest on. */
export const onCode = (code, handle) => (error) => {
  if (error.code !== code) throw error;
  return handle(error);
};
