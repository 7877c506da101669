// What a pod may say that makes it run differently under wrappers, and that inject cannot make up for.
import { leavesOf } from '../../config/conditions.js';
import { PREFIX } from './annotations.js';
import type { Warn } from './field.js';
import type { Workload } from './workloads.js';
import type { PlannedWrapper } from './wrap-options.js';

export function warnOfHazards(workload: Workload, wrappers: readonly PlannedWrapper[], warn: Warn): void {
  const { spec } = workload;
  for (const shared of [spec.get('shareProcessNamespace'), spec.get('hostPID')]) {
    if (shared.text() !== 'true') continue;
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
    warnOfLoneRestarts(wrapper, warn);
    warnOfMissingToken(wrapper, workload, warn);
  }
}

function warnOfConfinement({ member: { name, value } }: PlannedWrapper, { spec, advice }: Workload, warn: Warn): void {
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
  if (lacksKill && mayChangeUser && own.get('privileged').text() !== 'true') {
    warn(own.get('capabilities'), `if ${name} changes its user, the wrapper cannot signal it: add the capability KILL`);
  }
}

/** A wrapper cannot tell the TERM of a pod that is deleted from the TERM of one container that is restarted. */
function warnOfLoneRestarts({ member: { name, value }, policy, settings }: PlannedWrapper, warn: Warn): void {
  if (policy.role !== 'sidecar') return;
  const liveness = value.get('livenessProbe');
  if (!liveness.isEmpty && settings['platform-restart'] === 'no') {
    warn(
      liveness,
      `if ${name} fails its liveness probe, the kubelet kills it for good in this pod, where it would restart a native sidecar: replace the probe with ${PREFIX}health.${name}`,
    );
    return;
  }
  const policies = value.get('resizePolicy').items();
  const resize = policies.find((one) => one.get('restartPolicy').text() === 'RestartContainer');
  const cause = liveness.isEmpty ? resize : liveness;
  const { hold, holdTimeout } = policy;
  if (!cause || hold.length === 0) return;
  const delay = holdTimeout === 'never' ? 'until it is killed' : `for ${holdTimeout / 1000}s`;
  const fix =
    cause === liveness ? `replace the probe with ${PREFIX}health.${name}` : `lower ${PREFIX}hold-timeout.${name}`;
  warn(
    cause,
    `when ${cause === liveness ? 'its liveness probe' : 'a resize'} restarts ${name}, it first holds the TERM ${delay}: for a prompt restart, ${fix}`,
  );
}

function warnOfMissingToken({ member, policy }: PlannedWrapper, { spec }: Workload, warn: Warn): void {
  const automount = spec.get('automountServiceAccountToken');
  if (!/^(false|no|off)$/i.test(automount.text())) return;
  const dependencies = [...policy.birth, ...policy.ready, ...policy.vital, ...leavesOf(policy.death)];
  if (dependencies.some(({ kind }) => kind === 'k8s')) {
    warn(automount, `${member.name} has a k8s:// dependency, which needs a service-account token: mount one`);
  }
}
