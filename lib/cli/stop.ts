import type { Host } from '../process/host.js';
import { runRequest } from './requests.js';

export function run(host: Host): Promise<number> {
  return runRequest(host, {
    verb: 'stop',
    description:
      'Stops wrappers as a death dependency would, and returns when they have ended. Exits 1 if one cannot be stopped.',
    goal: 'to end',
    // One that has been started again has ended too.
    progress: ({ peer, tombstone }, asked) => peer?.end !== undefined || tombstone?.Instance !== asked.Instance,
    path: (files) => files.stopRequest,
  });
}
