import { spawn } from '../io/spawn.js';
import { WRAPPER_FAILED } from '../log/errors.js';
import { Foreground } from '../process/foreground.js';

export class DockerForeground extends Foreground {
  start(args: readonly string[]): void {
    this.launch({ commandIndex: 0, command: ['docker', ...args] });
  }

  /** Runs a second docker command. All of its output goes to stderr, since stdout may carry the job's output. */
  async runAside(args: readonly string[], abort?: AbortSignal): Promise<number> {
    const subprocess = spawn('docker', args, { env: this.host.env, stdio: ['ignore', 2, 2], detached: true });
    abort?.addEventListener('abort', () => subprocess.kill('SIGTERM'));
    return (await subprocess).exitCode ?? WRAPPER_FAILED;
  }
}
