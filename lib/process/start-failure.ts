import { existsSync } from 'node:fs';
import type { ProcessEvent } from './child.js';

const OUT_OF_RESOURCES = ['EAGAIN', 'ENOMEM', 'EMFILE', 'ENFILE'];

/** Explains why `command` did not start, with the exit code that a shell would give. `errno` is a name, like ENOENT. */
export function startFailure(command: string, errno: string): ProcessEvent {
  const failed = (code: 125 | 126 | 127, explanation: string): ProcessEvent => ({
    type: 'start-failed',
    code,
    message: `cannot run ${JSON.stringify(command)}: ${explanation}`,
  });
  if (errno === 'ENOENT' || errno === 'ENOTDIR') return failed(127, explainMissing(command));
  if (errno === 'EACCES')
    return failed(126, 'permission denied; it must be a file that this user may execute (chmod +x)');
  if (errno === 'ENOEXEC') return failed(126, 'not a program for this machine; check its architecture or its #! line');
  if (OUT_OF_RESOURCES.includes(errno)) {
    return failed(125, `no new process could be made (${errno}); raise the limit on processes, memory or open files`);
  }
  return failed(126, `the system refused it (${errno}); check that it runs without epitaph`);
}

function explainMissing(command: string): string {
  if (command.includes('/') && existsSync(command)) {
    return 'its interpreter was not found; check its #! line, or that it was built for the C library of this image';
  }
  if (/\s/.test(command)) return 'not found; give the command and each of its arguments as separate words';
  return command.includes('/')
    ? 'not found; check the path'
    : 'not found; check the name and PATH, or give a full path';
}
