import { editDocument } from '../../documents/edit.js';
import { parseDocuments } from '../../documents/parse.js';
import type { Source } from '../../documents/source.js';
import { UsageError } from '../../log/errors.js';
import { suggestOneOf } from '../../log/suggest.js';
import { quoted } from '../../log/text.js';
import { planPod } from './pod.js';
import { type InjectFlags, requestFor } from './request.js';
import { findWorkloads, type Warn } from './workloads.js';

export interface Injected {
  text: string;
  warnings: string[];
}

/** Throws a `UsageError` at the first thing that would not work, so that there is never half a manifest. */
export function injectManifest(source: Source, flags: InjectFlags): Injected {
  const warnings = new Set<string>();
  const warn: Warn = (where, message) => void warnings.add(`${where.place}: ${message}`);
  const names = new Set<string>();
  let firstPlace: string | undefined;
  let [text, done, asked] = [source.bom, 0, false];

  for (const document of parseDocuments(source)) {
    const additions = findWorkloads(document.root).flatMap((workload) => {
      for (const { name } of workload.containers) names.add(name);
      firstPlace ??= workload.containers[0]?.value.place;
      const request = requestFor(workload, flags, warn);
      asked ||= request !== undefined;
      return request ? planPod(workload, request, warn) : [];
    });
    if (additions.length === 0) continue;
    text += source.text.slice(done, document.start) + editDocument(document, additions);
    done = document.end;
  }

  const missing = flags.keystones.find((name) => !names.has(name));
  if (missing !== undefined) {
    const fix = firstPlace
      ? suggestOneOf(missing, [...names])
      : `: the input ${source.text.trim() === '' ? 'is empty' : 'holds no Pod, Job or other workload'}`;
    throw new UsageError(`${firstPlace ?? source.name}: --keystones: no container is named ${quoted(missing)}${fix}`);
  }
  if (!asked) warnings.add('nothing was injected: give --keystones, or annotate a pod template with epitaph/keystones');
  return { text: text + source.text.slice(done), warnings: [...warnings] };
}
