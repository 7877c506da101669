import { IS_EXECUTABLE } from '../io/form.js';
import { openDirectHost } from './direct/direct-host.js';
import type { Host } from './host.js';
import { openInitHost } from './init/init-host.js';
import { shieldStdio } from './stdio.js';

/** Call it once, before anything else: from here on, signals become events. */
export function openHost(): Promise<Host> {
  shieldStdio();
  return Promise.resolve(IS_EXECUTABLE ? openInitHost() : openDirectHost());
}
