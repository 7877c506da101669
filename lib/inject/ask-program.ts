import type { Environment } from '../config/environment.js';
import { spawn } from '../io/spawn.js';

export interface Question {
  env: Environment;
  input: string;
  /** When it is aborted, or stdout outgrows `maxLength`, the program gets `killSignal`. */
  signal: AbortSignal;
  killSignal: 'SIGTERM' | 'SIGKILL';
  maxLength?: number;
  stderr: 'pipe' | 'ignore';
}

export interface Reply {
  failed: boolean;
  /** Why it could not be started, such as `ENOENT`. */
  code: string | undefined;
  stdout: string;
  stderr: string;
}

/** Runs a program of the user's, in our own session, since it may ask for a passphrase on the terminal. */
export async function askProgram(file: string, args: readonly string[], question: Question): Promise<Reply> {
  const { env, input, signal, killSignal, maxLength = Infinity } = question;
  const subprocess = spawn(file, args, { env, stdio: ['pipe', 'pipe', question.stderr], detached: false });
  const stop = (): void => {
    subprocess.kill(killSignal);
    // A process that it started may hold the pipes.
    subprocess.stdout?.destroy();
    subprocess.stderr?.destroy();
  };
  signal.addEventListener('abort', stop);
  let [stdout, stderr] = ['', ''];
  subprocess.stdout?.setEncoding('utf8').on('data', (text: string) => {
    stdout += text;
    if (stdout.length > maxLength) stop();
  });
  subprocess.stderr?.setEncoding('utf8').on('data', (text: string) => (stderr += text));
  subprocess.stdin?.end(input);
  const { failed, code } = await subprocess;
  signal.removeEventListener('abort', stop);
  return { failed, code, stdout, stderr };
}
