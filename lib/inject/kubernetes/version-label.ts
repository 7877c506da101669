// Labels a pod with the version of epitaph that injected it, so that a fleet can be listed and upgraded.
import manifest from '../../../package.json' with { type: 'json' };
import type { Edit } from '../../documents/edits.js';
import { PREFIX, type Workload } from './workloads.js';

const LABEL = `${PREFIX}version`;
/** A label's value cannot hold the + of a version such as 1.0.0+build. */
const VERSION = manifest.version.replaceAll('+', '_');

export function labelVersion(workload: Workload): Edit[] {
  const label = workload.template.get('metadata', 'labels', LABEL);
  if (label.data === VERSION || (!label.isEmpty && mayBeSelected(workload))) return [];
  return [{ op: 'set', path: label.path, value: VERSION }, ...keepImpliedSelector(workload)];
}

/**
 * A controller that selects by this label would lose a pod whose value we changed, and make another without end. A Pod
 * does not show its owner's selector, so any owner counts.
 */
function mayBeSelected({ template, owners: [owner] }: Workload): boolean {
  if (!owner) return !template.get('metadata', 'ownerReferences').isEmpty;
  const selector = owner.get('spec', 'selector');
  const expressions = selector.get('matchExpressions').items();
  return (
    [selector, selector.get('matchLabels')].some((labels) => !labels.get(LABEL).isEmpty) ||
    expressions.some((expression) => expression.get('key').text() === LABEL)
  );
}

/** A ReplicationController with no selector takes all of its template's labels as one, which would include ours. */
function keepImpliedSelector({ kind, template, owners: [owner] }: Workload): Edit[] {
  if (kind !== 'ReplicationController' || !owner) return [];
  const selector = owner.get('spec', 'selector');
  if (selector.keys().length > 0) return [];
  const labels = template.get('metadata', 'labels').values();
  return labels
    .filter(({ step }) => step !== LABEL)
    .map(({ step, data }) => ({ op: 'set', path: [...selector.path, step], value: data }));
}
