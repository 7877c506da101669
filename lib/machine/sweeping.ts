import type { Event } from './events.js';
import { advanceRestart, afterChild, decideRestart } from './restart.js';
import type { Running, Sweeping } from './state.js';
import type { Transition } from './transition.js';

const LEFTOVER_GRACE_MS = 2000;

export function beginSweeping(t: Transition, running: Running, event: Event & { type: 'child-exited' }): void {
  const { code, leftovers } = event;
  const { ending, stage, killAt } = running;
  t.log('info', `the child exited with ${code}`);
  const next = decideRestart(t, running, code);
  const life = t.enter<Sweeping>({ phase: 'sweeping', childExitCode: code, ending, next, killAt: undefined });
  if (!leftovers) return afterChild(t, life);
  if (next === 'finish') t.stamp('stopping');
  if (stage.is === 'killed') return;
  t.emit({ type: 'terminate-leftovers' });
  t.log('info', 'sending TERM to the processes that it left behind');
  life.killAt = killAt ?? t.after(ending.stopDelivered ? t.state.policy.gracePeriod : LEFTOVER_GRACE_MS);
}

export function noteLeftoversGone(t: Transition, life: Sweeping, { abandoned }: { abandoned: boolean }): void {
  if (abandoned) t.log('warn', 'some processes outlived KILL: leaving them');
  afterChild(t, life);
}

export function advanceSweeping(t: Transition, life: Sweeping): void {
  if (t.isDue(life.killAt)) {
    life.killAt = undefined;
    t.emit({ type: 'kill' });
    t.emit({ type: 'cancel-pre-stop' });
    t.log('warn', 'sending KILL to the processes that are left');
  }
  advanceRestart(t, life);
}
