import { spawn } from '../io/spawn.js';
import type { Environment } from '../values/basic.js';

interface ProgramOptions {
  env: Environment;
  input: string;
  /** The program gets `killSignal` when `signal` is aborted, or when its stdout grows beyond `maxLength`. */
  signal: AbortSignal;
  killSignal: 'SIGTERM' | 'SIGKILL';
  maxLength?: number;
  /** Takes stdout piece by piece, which is then not collected. */
  onStdout?: (text: string) => void;
  stderr: 'pipe' | 'ignore';
}

interface ProgramResult {
  failed: boolean;
  /** Why the program could not be started, such as `ENOENT`. */
  code: string | undefined;
  stdout: string;
  stderr: string;
}

/**
 * Runs one of the user's programs and collects its output. It stays in our session, since it may ask for a passphrase
 * on the terminal.
 */
export async function askProgram(
  file: string,
  args: readonly string[],
  options: ProgramOptions,
): Promise<ProgramResult> {
  const { env, input, signal, killSignal, maxLength = Infinity } = options;
  const subprocess = spawn(file, args, { env, stdio: ['pipe', 'pipe', options.stderr], detached: false });
  const stop = (): void => {
    subprocess.kill(killSignal);
    // A descendant of the program may hold the pipes open.
    subprocess.stdout?.destroy();
    subprocess.stderr?.destroy();
  };
  signal.addEventListener('abort', stop);
  let [stdout, stderr] = ['', ''];
  subprocess.stdout?.setEncoding('utf8').on('data', (text: string) => {
    if (options.onStdout) return options.onStdout(text);
    stdout += text;
    if (stdout.length > maxLength) stop();
  });
  subprocess.stderr?.setEncoding('utf8').on('data', (text: string) => (stderr += text));
  subprocess.stdin?.end(input);
  const { failed, code } = await subprocess;
  signal.removeEventListener('abort', stop);
  return { failed, code, stdout, stderr };
}
