/**
 * Makes callers share a call that is still in flight. A call in the thread pool cannot be cancelled, so without this
 * the retries against a dead resolver or a hung mount would take every thread.
 */
export function shareInFlight<Value>(call: (key: string) => Promise<Value>): (key: string) => Promise<Value> {
  const inFlight = new Map<string, Promise<Value>>();
  return (key) => {
    const result = inFlight.get(key) ?? call(key).finally(() => inFlight.delete(key));
    inFlight.set(key, result);
    return result;
  };
}
