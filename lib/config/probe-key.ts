import type { Probe } from './dependencies.js';

/** Tells apart two probes whose labels hide the part in which they differ. It may hold secrets: never publish it. */
export function probeKey(probe: Probe): string {
  const hidesNothing = probe.kind === 'tcp' || probe.kind === 'unix' || probe.kind === 'file' || probe.kind === 'k8s';
  return hidesNothing ? probe.label : JSON.stringify(probe);
}
