// Tells the presets' sidecars to quit. They have no wrapper, so nothing else would end them.
import type { Preset } from '../config/presets.js';
import type { Layout } from '../graveyard/format/layout.js';
import { isAlive } from '../graveyard/format/peer.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { connectTcp } from '../io/connect.js';
import { sendRequest } from '../io/http.js';
import { now, pause, type TimedResult, withDeadline } from '../io/time.js';
import type { Log } from '../log/logger.js';
import { formatDuration } from '../log/text.js';
import { endpointOf } from '../values/hosts.js';
import type { ActionContext } from './run-action.js';

const MIN_TIMEOUT_MS = 2000;
const POLL_MS = 20;
const RETRY_MS = { first: 20, last: 250 };
/** How long a sidecar has to close its port before we warn that it has stayed. */
const LEAVES_WITHIN_MS = 5000;

/** Waits for a sidecar to listen, tells it to quit, and logs the result. It never rejects. */
export async function sendQuit(preset: Preset, timeout: number, context: ActionContext, log: Log): Promise<void> {
  const { name, quit, needs } = preset;
  const limit = Math.max(timeout, MIN_TIMEOUT_MS);
  let hasConnected = false;
  let result: TimedResult<{ status: number }> | undefined;
  const request = {
    method: 'POST',
    url: quit.url,
    headers: quit.headers,
    onConnect: () => (hasConnected = true),
  } as const;
  await repeat(limit, context.abort, async () => {
    const isFirst = result === undefined;
    result = await withDeadline(context.timeout, context.abort, (signal) => sendRequest(request, signal));
    if (isFirst && !result.ok && !hasConnected) {
      log(
        'info',
        `${name} does not listen yet (${result.error}): waiting up to ${formatDuration(limit)} to tell it to quit`,
      );
    }
    return hasConnected;
  });
  if (!result || context.abort?.aborted) return;

  const failure = (cause: string, hint = ''): void =>
    log('warn', `could not tell ${name} to quit: ${quit.label}: ${cause}${hint}`);
  const setting = needs ? `; it needs ${needs}` : '';
  if (!result.ok && !hasConnected) {
    const slow = timeout > 0 ? '; if it is slow to start, raise --birth-timeout' : '';
    return failure(
      `${result.error} for ${formatDuration(limit)}`,
      slow + (needs ? `; if it runs, it needs ${needs}` : ''),
    );
  }
  if (result.ok) {
    const { status } = result.value;
    if (status < 200 || status >= 300) return failure(`HTTP ${status}`, status === 404 ? setting : '');
  } else if (result.timedOut) return failure(result.error);
  // A sidecar may exit before it answers.
  log('info', `told ${name} to quit${result.ok ? '' : `, with no answer (${result.error})`}`);

  if (preset.lingers) return;
  const hasLeft = await repeat(LEAVES_WITHIN_MS, context.abort, async () => !(await isListening(quit.url, context)));
  if (hasLeft || context.abort?.aborted) return;
  const after = formatDuration(LEAVES_WITHIN_MS);
  log(
    'warn',
    `${name} still listens ${after} after it was told to quit: if the pod does not end, see its log and its drain time`,
  );
}

/** Returns false if the time ran out before `attempt` returned true. */
async function repeat(
  limit: number,
  abort: AbortSignal | undefined,
  attempt: () => Promise<boolean>,
): Promise<boolean> {
  const deadline = now() + limit;
  for (let delay = RETRY_MS.first; !(await attempt()); delay = Math.min(delay * 2, RETRY_MS.last)) {
    if (abort?.aborted || now() >= deadline) return false;
    await pause(delay, abort);
  }
  return true;
}

async function isListening(url: string, { abort }: ActionContext): Promise<boolean> {
  const { host, port } = endpointOf(new URL(url));
  return (await withDeadline(MIN_TIMEOUT_MS, abort, (signal) => connectTcp(host, port, signal))).ok;
}

/**
 * Waits for the wrappers whose death dependencies have ended, since a log shipper flushes through the proxy as it
 * stops. A helper that is stopping is bounded by its own grace period. A helper that has not begun to stop within
 * `timeout` may be meant to stay, and is not waited for.
 */
export async function awaitHelpers(layout: Layout, timeout: number, abort: AbortSignal, log: Log): Promise<void> {
  const watch = new PeerWatch({ layout, log });
  const limit = Math.max(timeout, MIN_TIMEOUT_MS);
  let hasLogged = false;
  for (let deadline = now() + limit; !abort.aborted && now() < deadline; await pause(POLL_MS, abort)) {
    await watch.discover(layout.withHeartbeats());
    await watch.resync();
    const living = [...watch.trackers.values()].filter(({ peer }) => isAlive(peer));
    const names = new Set(living.map(({ name, tombstone }) => tombstone?.CopyOf ?? name));
    const helpers = living.filter(({ tombstone }) => tombstone?.ServesPeers?.some((name) => !names.has(name)));
    if (helpers.length === 0) break;
    if (!hasLogged)
      log(
        'info',
        `waiting for ${helpers.map(({ name }) => name).join(', ')} to end, before the preset's sidecar is told to quit`,
      );
    hasLogged = true;
    if (helpers.some(({ peer }) => peer?.state === 'stopping')) deadline = now() + limit;
  }
  watch.close();
}
