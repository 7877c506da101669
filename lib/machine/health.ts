import { type Deadline, isStopping, type Running, type State } from './state.js';
import { requestStop } from './stop.js';
import type { Transition } from './transition.js';

/** The check that is to be under way now, known by the time at which it fell due. There is none during a stop. */
export function dueHealthCheck({ life, now }: State): Deadline {
  const isChecked = life.phase === 'running' && !isStopping(life) && life.ending.causes.length === 0;
  return isChecked && (life.health.at ?? Infinity) <= now ? life.health.at : undefined;
}

export function becomeReady(t: Transition, life: Running): void {
  life.readiness = 'ready';
  life.health = { at: t.after(t.state.policy.health?.interval ?? 'never'), failures: 0 };
  t.state.dates = { ...t.state.dates, unhealthy: undefined };
  t.stamp('ready');
}

export function noteHealth(t: Transition, life: Running, { error }: { error: string | undefined }): void {
  const { health } = t.state.policy;
  if (!health || dueHealthCheck(t.state) === undefined) return;
  if (error === undefined) {
    if (life.readiness === 'unhealthy') t.log('info', 'healthy again, and so ready');
    return becomeReady(t, life);
  }
  const failures = life.health.failures + 1;
  life.health = { at: t.after(health.interval), failures, error };
  if (failures < health.failures)
    return t.log('info', `health check ${failures} of ${health.failures} failed: ${error}`);
  if (life.readiness === 'unhealthy') return;

  life.readiness = 'unhealthy';
  t.state.dates = { ...t.state.dates, ready: undefined };
  t.stamp('unhealthy');
  const why = `it is unhealthy: ${error}`;
  if (health.stops) requestStop(t, life, { cause: { kind: 'unhealthy', why } });
  else t.log('warn', `no longer ready, as ${why}`);
}
