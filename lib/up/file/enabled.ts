// `enabled: false` leaves a process out, and nothing waits for it.
import { peerNames } from '../../config/dependencies.js';
import type { Field } from '../../documents/field.js';
import { BadValue } from '../../values/basic.js';
import type { Plan, ProcessPlan } from '../plan.js';
import { parseAt, type Scope } from './variables.js';

export function isEnabled(process: Field, scope: Scope): boolean {
  const value = process.isMapping ? process.get('enabled') : undefined;
  if (!value || value.isEmpty) return true;
  // A $ can mean nothing else here, so this needs no `expand`.
  return parseAt(value, 'enabled', scope.forProcess(false, true).text(value).trim(), parseSwitch);
}

/** A variable may be set as any tool spells a switch. `${NAME:+true}` gives nothing for false. */
function parseSwitch(text: string): boolean {
  if (/^(true|yes|on|1)$/i.test(text)) return true;
  if (/^(false|no|off|0|)$/i.test(text)) return false;
  throw new BadValue('true or false, or a variable that gives one of them');
}

export function outlineWithout(disabled: ReadonlySet<string>, outline: Plan, root: Field): Plan {
  const [setup = [], keystones = [], sidecars = []] = [outline.setup, outline.keystones, outline.sidecars].map(
    (names) => names.filter((name) => !disabled.has(name)),
  );
  // With no work to do, the helpers would run for ever, or the run would pass for a success.
  if (outline.keystones.length > 0 && keystones.length === 0)
    root.get('keystones').refuse('no keystone is enabled, so there is no work to do: enable one');
  if (disabled.size === root.get('processes').entries().length)
    root.get('processes').refuse('no process is enabled, so there is nothing to run: enable one');
  return { ...outline, setup, keystones, sidecars };
}

export function dropDependenciesOn(
  disabled: ReadonlySet<string>,
  { name, settings }: ProcessPlan,
  outline: Plan,
  root: Field,
): void {
  for (const option of ['birth-deps', 'vital-deps', 'death-deps'] as const) {
    const given = settings[option];
    if (!given) continue;
    const kept = (settings[option] = given.filter((one) => !peerNames([one]).some((peer) => disabled.has(peer))));
    const isWork = outline.keystones.length === 0 || outline.keystones.includes(name);
    if (option === 'death-deps' && isWork && kept.length === 0 && given.length > 0)
      root
        .get('processes', name, option)
        .refuse(
          `${name} serves only processes that are not enabled, so nothing would stop it: give it the same enabled`,
        );
  }
}
