import { wordsOf } from './command.js';
import type { Container } from './workloads.js';

/**
 * Airflow and Argo add containers that collect a task's results after it has ended, and stop those themselves. A
 * wrapper would stop them as soon as the keystones have ended, and the results would be lost.
 */
export function isCollector(container: Container): boolean {
  const { name } = container;
  if (name === 'airflow-xcom-sidecar') return true;
  const isArgos = name === 'wait' || name === 'supervisor' || name.startsWith('artifact-plugin-');
  return isArgos && /(^|\/)argoexec$/.test(wordsOf(container)[0] ?? '');
}
