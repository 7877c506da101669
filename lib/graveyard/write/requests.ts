import { closeSync, openSync } from 'node:fs';
import { errorCause, errorCode } from '../../log/errors.js';
import type { InstanceFiles } from '../format/layout.js';
import { connectTo, receiveMessages, sendMessage } from '../format/liveness.js';
import { MAX_MESSAGE_LENGTH } from '../format/tombstone.js';
import { NOTIFY_ERRORS, type NotifyResult } from './lifeline-server.js';

/**
 * Creates the request file and tells the wrapper to look. A wrapper that cannot be reached finds the file at its next
 * heartbeat. Throws if the caller may not write to the graveyard.
 */
export function leaveRequest(files: InstanceFiles, request: 'stop' | 'restart', path: string): void {
  try {
    closeSync(openSync(path, 'wx'));
  } catch (error) {
    if (errorCode(error) !== 'EEXIST') throw error;
  }
  const socket = connectTo(files.socket).on('error', () => undefined);
  socket.resume().on('connect', () => sendMessage(socket, { request }));
}

/** Asks once, on one connection, so that a request can reach only the instance that it was meant for. */
export function requestNotifier(files: InstanceFiles, notifier: string, abort: AbortSignal): Promise<NotifyResult> {
  return new Promise((resolve) => {
    const socket = connectTo(files.socket);
    let wasAccepted = false;
    abort.addEventListener('abort', () => socket.destroy());
    socket.on('connect', () => sendMessage(socket, { request: 'notify', notifier }));
    socket.on('error', (error) => {
      if (wasAccepted || ['ECONNRESET', 'EPIPE'].includes(errorCause(error))) return;
      const isBusy = errorCode(error) === 'EAGAIN';
      resolve({
        error: isBusy ? 'Busy' : 'NotRunning',
        message: `its socket cannot be reached (${errorCause(error)})`,
      });
    });
    socket.on('close', () =>
      resolve(
        wasAccepted
          ? { error: 'NotRunning', message: 'it ended, or lost its supervisor, before it answered' }
          : { error: 'Busy', message: 'it did not take the connection' },
      ),
    );
    receiveMessages(socket, MAX_MESSAGE_LENGTH, ({ result }) => {
      wasAccepted = true;
      if (typeof result === 'object' && result !== null) resolve(checkResult(result));
    });
  });
}

function checkResult({
  startedAt,
  endedAt,
  error,
  message,
}: Partial<Record<keyof NotifyResult, unknown>>): NotifyResult {
  const text = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
  return {
    startedAt: text(startedAt),
    endedAt: text(endedAt),
    error: error === undefined ? undefined : (NOTIFY_ERRORS.find((known) => known === error) ?? 'HandlerFailed'),
    message: text(message),
  };
}
