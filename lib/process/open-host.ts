import { openDirectHost } from './direct-host.js';
import type { Host } from './host.js';
import { shieldStdio } from './stdio.js';

/** Call it once, before anything else: from here on, signals become events. */
export function openHost(): Promise<Host> {
  shieldStdio();
  return Promise.resolve(openDirectHost());
}
