import type { Preset } from '../config/presets.js';
import { errorCause } from '../log/errors.js';
import type { Log } from '../log/logger.js';
import { pause, withDeadline } from '../io/deadline.js';
import { isSuccess, requestStatus } from '../io/http.js';
import type { ActionContext } from './run-action.js';

const RETRY_DELAYS_MS = [50, 100, 200, 400, 500, 750];

/** Tells a preset's sidecar to quit, and logs what came of it. Never rejects. */
export async function sendQuit(preset: Preset, context: ActionContext, log: Log): Promise<void> {
  const { name, quit, needs } = preset;
  let connected = false;
  const onConnect = (): void => void (connected = true);

  const outcome = await withDeadline(context.timeout, context.abort, async (signal) => {
    for (let retries = 0; ; retries++) {
      try {
        return await requestStatus({ method: 'POST', url: quit.url, headers: quit.headers, onConnect }, signal);
      } catch (error) {
        const delay = RETRY_DELAYS_MS[retries];
        if (connected || signal.aborted || delay === undefined) throw error;
        log('debug', `could not reach ${name} to tell it to quit (${errorCause(error)}); trying again`);
        await pause(delay, signal);
      }
    }
  });

  const failure = (cause: string, hint: string | undefined): void =>
    log('warn', `could not tell ${name} to quit: ${quit.label}: ${cause}${hint ? `; it needs ${hint}` : ''}`);
  if (outcome.ok) {
    const status = outcome.value;
    if (isSuccess(status)) log('info', `told ${name} to quit`);
    else failure(`HTTP ${status}`, status === 404 ? needs : undefined);
  } else if (connected && !outcome.timedOut) {
    // A sidecar may well leave before it has answered.
    log('info', `told ${name} to quit, with no answer (${outcome.error})`);
  } else {
    failure(outcome.error, connected ? undefined : needs);
  }
}
