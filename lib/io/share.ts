/**
 * Makes callers share a call that is still in flight, and its result or failure for `keepMs` after. A call in the
 * thread pool cannot be cancelled, so without this the retries against a dead resolver or a hung mount would take
 * every thread.
 */
export function shareInFlight<Value>(
  call: (key: string) => Promise<Value>,
  keepMs = 0,
): (key: string) => Promise<Value> {
  const shared = new Map<string, Promise<Value>>();
  const expire = (key: string): void => {
    if (keepMs === 0) shared.delete(key);
    else setTimeout(() => shared.delete(key), keepMs).unref();
  };
  return (key) => {
    const result = shared.get(key) ?? call(key).finally(() => expire(key));
    shared.set(key, result);
    return result;
  };
}
