import { existsSync } from 'node:fs';
import { CANNOT_RUN, NOT_FOUND, WRAPPER_FAILED } from '../log/errors.js';
import { hideSecrets } from '../values/targets.js';
import type { ProcessEvent } from './child.js';

const OUT_OF_RESOURCES = ['EAGAIN', 'ENOMEM', 'EMFILE', 'ENFILE'];

/** Explains why `command` did not start, with the exit code that a shell would give. `errno` is a name, like ENOENT. */
export function startFailure(command: string, errno: string): ProcessEvent {
  const failed = (code: number, explanation: string): ProcessEvent => ({
    type: 'start-failed',
    code,
    message: `cannot run ${JSON.stringify(hideSecrets(command))}: ${explanation}`,
  });
  if (errno === 'ENOENT' || errno === 'ENOTDIR') return failed(NOT_FOUND, explainMissing(command));
  if (errno === 'EACCES')
    return failed(CANNOT_RUN, 'permission denied; it must be a file that this user may execute (chmod +x)');
  if (errno === 'ENOEXEC')
    return failed(CANNOT_RUN, 'not a program for this machine; check its architecture or its #! line');
  if (OUT_OF_RESOURCES.includes(errno)) {
    return failed(
      WRAPPER_FAILED,
      `no new process could be made (${errno}); raise the limit on processes, memory or open files`,
    );
  }
  return failed(CANNOT_RUN, `the system refused it (${errno}); check that it runs without epitaph`);
}

/** Explains why a child failed before its command could be run. */
export function setUpFailure(step: 'directory' | 'user', errno: string): ProcessEvent {
  const message =
    step === 'directory'
      ? `cannot enter its cwd (${errno}): make the directory in a set-up step, and open it to the process's user`
      : `cannot change to its user (${errno}): run epitaph as root, with CAP_SETUID and CAP_SETGID`;
  return { type: 'start-failed', code: WRAPPER_FAILED, message };
}

function explainMissing(command: string): string {
  if (command.includes('/') && existsSync(command)) {
    return 'its interpreter was not found; check its #! line, or that it was built for the C library of this image';
  }
  if (command === 'help') return 'not found; for the options of epitaph, run epitaph --help';
  if (/^([\w.-]+|\[[\da-f:]+\]):\d+$/i.test(command) || command.includes('://')) {
    const probe = hideSecrets(command);
    return `not found; to wait for it and then run a command: epitaph --birth-deps ${probe} --birth-timeout 30s -- COMMAND`;
  }
  if (/\s/.test(command)) return 'not found; give the command and each of its arguments as separate words';
  return command.includes('/')
    ? 'not found; check the path'
    : 'not found; check the name and PATH, or give a full path';
}
