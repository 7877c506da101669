import { PREFIX } from './annotations.js';
import { wordsOf } from './command.js';
import { type Field, nameOf, type Warn } from './field.js';
import { declaredPorts, localPortOf, translateProbe } from './handlers.js';
import type { Member } from './member.js';
import type { Container } from './workloads.js';

/** The `--ready` that says what the container's startup probe says, or else its readiness probe. */
export function deriveReady(member: Member, members: readonly Member[], warn: Warn): string | undefined {
  const { name, value, given } = member;
  const probe = readyProbeOf(member);
  if (!probe) return undefined;
  const about = `the ${probe.step} of ${name}`;
  const fix = `set EPITAPH_READY in its env, or annotate ${PREFIX}ready.${name}, to change that`;
  const { text, lost } = translateProbe(probe, value);
  if (lost) warn(probe, `cannot translate ${about}: ${lost}. It counts as ready as soon as it starts; ${fix}`);
  if (lost || given.role !== 'sidecar') return text;

  const port = localPortOf(probe, value);
  const server = port === undefined ? undefined : laterServerOf(port, member, members);
  if (server) {
    warn(
      probe,
      `${about} asks port ${port}, which seems to be served by ${server.name}, and that waits for ${name}. So ${name} counts as ready as soon as it starts; ${fix}`,
    );
    return undefined;
  }
  if (port !== undefined && listensOnPodAddress(member)) {
    warn(probe, `${name} is given the pod's IP, and if it listens there alone, ${about} fails on localhost: ${fix}`);
  }
  return text;
}

/** How many seconds the container's probe allows it for becoming ready. */
export function readyAllowance(container: Container): number {
  const probe = readyProbeOf(container);
  return probe ? allowanceOf(probe) : 0;
}

/** How many seconds after a container's start the kubelet gives up on a probe that never passes. */
export function allowanceOf(probe: Field): number {
  return (probe.get('initialDelaySeconds').number() ?? 0) + thresholdOf(probe) * periodOf(probe);
}

export function periodOf(probe: Field): number {
  return probe.get('periodSeconds').number() || 10;
}

export function thresholdOf(probe: Field): number {
  return probe.get('failureThreshold').number() || 3;
}

function readyProbeOf({ value }: Container): Field | undefined {
  return [value.get('startupProbe'), value.get('readinessProbe')].find(({ isEmpty }) => !isEmpty);
}

/** Containers share their ports, and one may answer another's probe, as the health container of a CSI driver does. */
function laterServerOf(port: number, sidecar: Member, members: readonly Member[]): Member | undefined {
  // Not after a host's name, which is how a client would write it.
  const mention = new RegExp(String.raw`(?<![\w.]|[a-z1-9]:)${port}(?![\w.])`);
  const mentions = (member: Member): boolean => wordsOf(member).some((word) => mention.test(word));
  const declares = ({ value }: Member): boolean => declaredPorts(value).includes(port);
  if (declares(sidecar) || mentions(sidecar)) return undefined;
  const sidecars = sidecar.givenFlags.sidecars ?? [];
  const earlier = sidecars.slice(0, sidecars.indexOf(sidecar.name) + 1);
  const later = members.filter(({ name }) => !earlier.includes(name));
  // A keystone that names the sidecar's port is its client.
  return later.find(declares) ?? later.find((member) => member.given.role !== 'keystone' && mentions(member));
}

function listensOnPodAddress(member: Member): boolean {
  const variables = member.value.get('env').items();
  const words = wordsOf(member).join(' ');
  return variables
    .filter((variable) => variable.get('valueFrom', 'fieldRef', 'fieldPath').text() === 'status.podIP')
    .some((variable) => words.includes(`$(${nameOf(variable)})`));
}
