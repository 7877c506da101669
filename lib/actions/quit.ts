import { endpointOf } from '../config/hosts.js';
import type { Preset } from '../config/presets.js';
import { now } from '../io/clock.js';
import { connectTcp } from '../io/connect.js';
import { pause, type TimedResult, withDeadline } from '../io/deadline.js';
import { isSuccess, requestStatus } from '../io/http.js';
import type { Log } from '../log/logger.js';
import { formatDuration } from '../log/text.js';
import type { ActionContext } from './run-action.js';

const LEAST_PATIENCE_MS = 2000;
const RETRY_MS = { first: 20, last: 250 };
/** How long a sidecar has to close its port before we warn that it has stayed. */
const LEAVES_WITHIN_MS = 5000;

/** Tells a preset's sidecar to quit, once it listens, and logs what came of it. Never rejects. */
export async function sendQuit(preset: Preset, patience: number, context: ActionContext, log: Log): Promise<void> {
  const { name, quit, needs } = preset;
  const limit = Math.max(patience, LEAST_PATIENCE_MS);
  let hasConnected = false;
  let result: TimedResult<number> | undefined;
  const request = {
    method: 'POST',
    url: quit.url,
    headers: quit.headers,
    onConnect: () => (hasConnected = true),
  } as const;
  await repeat(limit, context.abort, async () => {
    const isFirst = result === undefined;
    result = await withDeadline(context.timeout, context.abort, (signal) => requestStatus(request, signal));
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
    const slow = patience > 0 ? '; if it is slow to start, raise --birth-timeout' : '';
    return failure(
      `${result.error} for ${formatDuration(limit)}`,
      slow + (needs ? `; if it runs, it needs ${needs}` : ''),
    );
  }
  if (result.ok && !isSuccess(result.value))
    return failure(`HTTP ${result.value}`, result.value === 404 ? setting : '');
  if (!result.ok && result.timedOut) return failure(result.error);
  // A sidecar may well leave before it has answered.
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

/** False if the time ran out before `attempt` gave true. */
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
  return (await withDeadline(LEAST_PATIENCE_MS, abort, (signal) => connectTcp(host, port, signal))).ok;
}
