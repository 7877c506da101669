// Warns of settings that make a pod run differently under wrappers, and that inject cannot make up for.
import { leavesOf } from '../../config/dependencies.js';
import type { PlannedWrapper } from '../../plan/plan.js';
import { sharedPids } from './facts.js';
import type { PodUnit } from './unit.js';
import { hasPostStart, type Warn, type Workload } from './workloads.js';

type Wrapper = PlannedWrapper<PodUnit>;

export function warnOfHazards(workload: Workload, wrappers: readonly Wrapper[], warn: Warn): void {
  const { spec } = workload;
  for (const shared of sharedPids(workload)) {
    warn(
      shared,
      `with ${shared.step}, "pkill -f" and "pgrep -f" also match the wrappers: match by name or by PID file`,
    );
  }
  const runtime = spec.get('runtimeClassName');
  if (/wasm|spin/.test(runtime.text())) {
    warn(
      runtime,
      `a WebAssembly runtime cannot run epitaph: if ${runtime.text()} is one, ${workload.advice.leaveOut(workload.title)}`,
    );
  }
  for (const wrapper of wrappers) {
    warnOfConfinement(wrapper, workload, warn);
    warnOfEarlyHook(wrapper, warn);
    warnOfMissingToken(wrapper, workload, warn);
  }
}

function warnOfConfinement({ unit: { name, value } }: Wrapper, { spec, advice }: Workload, warn: Warn): void {
  const own = value.get('securityContext');
  for (const key of ['seccompProfile', 'appArmorProfile']) {
    const profile = own.get(key).isEmpty ? spec.get('securityContext', key) : own.get(key);
    if (profile.get('type').text() !== 'Localhost') continue;
    warn(
      profile,
      `this ${key} will confine the wrapper too: allow what RuntimeDefault allows, or ${advice.skip('NAME')}`,
    );
  }
  const level = own.get('seLinuxOptions', 'level');
  if (!level.isEmpty && level.text() !== spec.get('securityContext', 'seLinuxOptions', 'level').text()) {
    warn(level, `with an SELinux level of its own, ${name} may be kept out of the graveyard: set the level on the pod`);
  }

  const lists = (key: string, ...wanted: string[]): boolean => {
    const capabilities = own.get('capabilities', key).texts();
    return capabilities.some((capability) => wanted.includes(capability.toUpperCase().replace(/^CAP_/, '')));
  };
  const lacksKill = lists('drop', 'ALL', 'KILL') && !lists('add', 'ALL', 'KILL');
  const mayChangeUser = lists('add', 'SETUID') || !lists('drop', 'ALL', 'SETUID');
  if (lacksKill && mayChangeUser && !own.get('privileged').isTrue) {
    warn(own.get('capabilities'), `if ${name} changes its user, the wrapper cannot signal it: add the capability KILL`);
  }
}

function warnOfEarlyHook({ unit, policy }: Wrapper, warn: Warn): void {
  if (policy.birth.length === 0 || !hasPostStart(unit)) return;
  warn(
    unit.value.get('lifecycle', 'postStart'),
    `the postStart hook of ${unit.name} begins while its wrapper still waits, before the command runs: if the hook needs the command, make it wait for that`,
  );
}

function warnOfMissingToken({ unit, policy }: Wrapper, { spec }: Workload, warn: Warn): void {
  const automount = spec.get('automountServiceAccountToken');
  if (!/^(false|no|off)$/i.test(automount.text())) return;
  const dependencies = [...policy.birth, ...policy.ready, ...policy.vital, ...leavesOf(policy.death)];
  if (dependencies.some(({ kind }) => kind === 'k8s')) {
    warn(automount, `${unit.name} has a k8s:// dependency, which needs a service-account token: mount one`);
  }
}
