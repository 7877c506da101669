import { openDirectHost } from './direct/direct-host.js';
import type { Host } from './host.js';
import { openInitHost } from './init/init-host.js';
import { shieldStdio } from './stdio.js';

/** Set by the bundler. */
declare const UNDER_INIT: boolean | undefined;

/** Call it once, before anything else: from here on, signals become events. */
export function openHost(): Promise<Host> {
  shieldStdio();
  return Promise.resolve(typeof UNDER_INIT !== 'undefined' && UNDER_INIT ? openInitHost() : openDirectHost());
}
