import type { Host } from '../process/host.js';
import type { Heap } from '../process/init/init-host.js';

interface Subcommand {
  run(host: Host): Promise<number>;
  /** The subcommand handles TERM, INT, HUP and QUIT itself. Any other is ended by them. */
  handlesSignals?: boolean;
}

interface SubcommandEntry {
  summary: string;
  load: () => Promise<Subcommand>;
  /** A subcommand that computes much, and shares no app's memory limit, trades memory for speed. */
  heap?: Heap;
  /** The subcommand keeps a checkpoint, so a new supervisor can take over. No other subcommand may be run twice. */
  isReplaceable?: true;
}

/** Each is loaded only when it is run. */
export const SUBCOMMANDS = new Map<string, SubcommandEntry>([
  ['status', { summary: 'Show the wrappers, and what each is waiting for.', load: () => import('./status.js') }],
  ['wait', { summary: 'Wait until dependencies are met.', load: () => import('./wait.js') }],
  [
    'stop',
    {
      summary: 'Stop wrappers, and wait until they have ended.',
      load: () => import('./stop-restart.js').then(({ stop }) => stop),
    },
  ],
  [
    'restart',
    {
      summary: 'Restart the children of wrappers, and wait until they are ready.',
      load: () => import('./stop-restart.js').then(({ restart }) => restart),
    },
  ],
  ['notify', { summary: 'Ask wrappers to run an action that they declare.', load: () => import('./notify.js') }],
  ['install', { summary: 'Copy the executable, in an image that has no cp.', load: () => import('./install.js') }],
  [
    'inject',
    {
      summary: 'Set Kubernetes manifests or compose files up to use epitaph.',
      load: () => import('./inject.js'),
      heap: 'batch',
    },
  ],
  ['compose', { summary: 'Run docker compose, with keystones and sidecars.', load: () => import('./compose.js') }],
  [
    'up',
    {
      summary: 'Run a group of processes, such as a server and its tests.',
      load: () => import('./up.js'),
      isReplaceable: true,
    },
  ],
  [
    'webhook',
    { summary: 'Inject pods as Kubernetes creates them.', load: () => import('./webhook.js'), heap: 'server' },
  ],
]);
