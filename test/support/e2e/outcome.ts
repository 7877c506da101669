// Runs the pods that test/support/inject-cases.ts makes.
import { statusesOf } from './cluster.js';

export const hasEnded = (pod) =>
  ['Succeeded', 'Failed'].includes(pod.status.phase) && statusesOf(pod).every(({ state }) => state.terminated);

/** Resolves with the pod once it has ended. With `isDeleted`, it deletes the pod once `job` is ready. */
export async function runPod(namespace, pod, isDeleted) {
  const { name } = pod.metadata;
  await namespace.apply([pod]);
  if (isDeleted) {
    await namespace.pod(name, (seen) => statusesOf(seen).some((one) => one.name === 'job' && one.ready));
    await namespace.deleteAndKeep(name);
  }
  const ended = await namespace.pod(name, hasEnded);
  if (isDeleted) await namespace.letGo(name);
  return ended;
}

/** The phase in which the pod ended, and what its containers told. The runtime's own words differ from pod to pod. */
export function outcomeOf(pod) {
  const told = statusesOf(pod).map(({ name, state: { terminated } }) => [
    name,
    terminated.reason === 'StartError' ? terminated.reason : terminated.message?.trim(),
  ]);
  return { phase: pod.status.phase, says: Object.fromEntries(told.filter(([, message]) => message)) };
}

/** The names of the containers that have a wrapper, sorted. */
export function wrappedIn({ spec: { initContainers = [], containers } }) {
  const wrapped = [...initContainers, ...containers].filter(({ command }) => command?.[0] === '/.epitaph/epitaph');
  return wrapped.map(({ name }) => name).sort();
}
