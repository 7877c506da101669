import { closeSync, openSync } from 'node:fs';
import { errorCode } from '../../log/errors.js';
import type { InstanceFiles } from '../format/layout.js';
import { connectTo, sendMessage } from '../format/liveness.js';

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
