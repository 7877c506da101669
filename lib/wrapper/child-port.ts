import type { Config } from '../config/config.js';
import type { Environment } from '../config/environment.js';
import { type Settings, WITHHELD_VARIABLES } from '../config/options.js';
import type { Child } from '../process/child.js';
import type { ChildPort } from './ports.js';

interface ChildPortOptions {
  child: Child;
  commandIndex: number;
  config: Config;
  env: Environment;
}

export function openChildPort(
  { child, commandIndex, config: { settings }, env }: ChildPortOptions,
  onStart: () => void,
): ChildPort {
  const withheld = WITHHELD_VARIABLES.filter((name) => name in env);
  return {
    start(): void {
      onStart();
      child.start({ commandIndex, withheld, isLast: !mayRestart(settings) });
    },
    signal(signal, isShielded): void {
      if (isShielded && child.signalShielded && settings['signal-scope'] === 'child') child.signalShielded(signal);
      else child.signal(signal, settings['signal-scope']);
    },
    signalSuccessors: (signal, isFromTerminal) =>
      child.signalSuccessors(signal, isFromTerminal ? 'detached' : settings['signal-scope']),
    inspect: (signal) => child.inspect(signal),
    letGo: () => child.letGo?.(),
    killAll: () => child.killAll(),
    watchLeftovers: (watch) => child.watchLeftovers(watch),
    signalLeftovers: (leftovers, signal) => child.signalLeftovers(leftovers, signal),
    killStrays: (sparesLeftovers) => child.killStrays(sparesLeftovers),
  };
}

/** Anyone may ask a named wrapper to restart its child. */
function mayRestart(settings: Settings): boolean {
  const actions = [...settings['on-peer-exit'], ...settings['on-change'].map(({ action }) => action)];
  return settings.name !== undefined || settings.restart !== 'no' || actions.some(({ kind }) => kind === 'restart');
}
