import type { Environment } from '../../config/environment.js';
import { editDocument } from '../../documents/edit.js';
import type { Edit } from '../../documents/edits.js';
import { type Document, readDocuments } from '../../documents/parse.js';
import type { Source } from '../../documents/source.js';
import { breathe } from '../../io/breathe.js';
import { UsageError } from '../../log/errors.js';
import { didYouMean, suggestOneOf } from '../../log/suggest.js';
import { quoted } from '../../log/text.js';
import { checkOptions, type ImageLookup, type InjectOptions, openImageLookup } from '../options.js';
import type { InjectSettings } from '../settings.js';
import { ADVICE_FOR_INJECT } from './advice.js';
import { PREFIX } from './annotations.js';
import { noSuchContainer } from './checks.js';
import { DocumentField } from './document-field.js';
import type { Field, Warn } from './field.js';
import { planPod } from './pod.js';
import { requestFor } from './request.js';
import { addResults, readFunctionConfig, type Result } from './resource-list.js';
import {
  findAnnotations,
  findWorkloads,
  isResourceList,
  type KubernetesObject,
  objectsIn,
  templateOf,
  type Workload,
} from './workloads.js';

export interface Injected {
  text: string;
  warnings: string[];
}

const NOTHING_ASKED = `nothing was injected: give --keystones, or annotate a pod template with ${PREFIX}keystones`;

/** Throws a `UsageError` at the first thing that would not work, so that there is never half a manifest. */
export async function injectManifest(source: Source, options: InjectOptions, env: Environment): Promise<Injected> {
  const warnings = new Set<string>();
  const begin = async (chosen: InjectOptions): Promise<Injection> => {
    checkOptions(chosen);
    return new Injection(source, chosen.settings, await openImageLookup(chosen, env), warnings);
  };
  let plain: Injection | undefined;
  let [text, done, sawList] = [source.bom, 0, false];

  for await (const document of readDocuments(source)) {
    const root = new DocumentField(document.root);
    let edits: Edit[];
    if (isResourceList(root)) {
      sawList = true;
      const injection = await begin(readFunctionConfig(root, options));
      edits = await injection.plan(document, root);
      injection.finish();
      edits.push(...addResults(root, injection.results));
    } else {
      edits = await (plain ??= await begin(options)).plan(document, root);
    }
    if (edits.length === 0) continue;
    text += source.text.slice(done, document.start) + (await editDocument(document, edits));
    done = document.end;
  }
  if (!sawList) plain ??= await begin(options);
  plain?.finish();
  return { text: text + source.text.slice(done), warnings: [...warnings] };
}

/** One set of settings, applied to any number of documents. */
class Injection {
  readonly results: Result[] = [];
  private readonly names = new Set<string>();
  private firstPlace: string | undefined;
  /** The first workload to take its roles from the settings. It is named if no workload has one of the sidecars. */
  private firstWithRoles: Workload | undefined;
  private wasAsked = false;

  constructor(
    private readonly source: Source,
    private readonly settings: InjectSettings,
    private readonly images: ImageLookup | undefined,
    private readonly warnings: Set<string>,
  ) {}

  async plan({ start, end }: Document, root: Field): Promise<Edit[]> {
    const mayHaveAnnotations = this.source.text.slice(start, end).includes('epitaph');
    const edits: Edit[] = [];
    for (const object of objectsIn(root)) {
      edits.push(...(await this.planObject(object, mayHaveAnnotations ? findAnnotations(object.value) : [])));
      // Signals are heard only between turns.
      await breathe();
    }
    return edits;
  }

  /** A workload takes the names that it has, so a misspelt one shows only at the end. */
  finish(): void {
    const { source, settings, names, firstPlace, firstWithRoles } = this;
    const keystone = settings.keystones.find((name) => !names.has(name));
    if (keystone !== undefined) {
      const fix = firstPlace
        ? suggestOneOf(keystone, [...names])
        : `: the input ${source.text.trim() === '' ? 'is empty' : `holds no Pod, Job or other workload. A custom resource needs ${PREFIX}keystones on its pod template`}`;
      throw new UsageError(
        `${firstPlace ?? source.name}: --keystones: no container is named ${quoted(keystone)}${fix}`,
      );
    }
    const sidecar = settings.sidecars.find((name) => !names.has(name));
    if (sidecar !== undefined) {
      firstWithRoles?.spec.get('containers').refuse(noSuchContainer(sidecar, 'sidecars', firstWithRoles));
    }
    if (!this.wasAsked) return this.warnOfSettings(NOTHING_ASKED);
    // Not refused: one command line may serve manifests of which only some have the container.
    const named = { skip: settings.skip, command: [...settings.commands.keys()] };
    for (const [flag, wanted] of Object.entries(named)) {
      for (const name of wanted.filter((one) => !names.has(one))) {
        this.warnOfSettings(
          `--${flag} has no effect: no container is named ${quoted(name)}${didYouMean(name, [...names])}`,
        );
      }
    }
  }

  private warnOfSettings(message: string): void {
    this.warnings.add(message);
    this.results.push({ message, object: undefined });
  }

  private async planObject(object: KubernetesObject, annotations: readonly Field[]): Promise<Edit[]> {
    const warn: Warn = (where, message) => {
      const line = `${where.place}: ${message}`;
      if (!this.warnings.has(line)) this.results.push({ message, object: object.value });
      this.warnings.add(line);
    };
    const workloads = findWorkloads(object, annotations, ADVICE_FOR_INJECT);
    const edits: Edit[] = [];
    for (const workload of workloads) {
      for (const { name } of [...workload.containers, ...workload.nativeSidecars]) this.names.add(name);
      this.firstPlace ??= workload.containers[0]?.value.place;
      const request = requestFor(workload, this.settings, warn);
      if (!request) continue;
      this.wasAsked = true;
      if (request.keystones.length > 0 && !request.annotationOf('keystones')) this.firstWithRoles ??= workload;
      const onConflict = (where: Field): never =>
        where.refuse(
          `${workload.title} is already injected, with other settings: inject the original manifest instead`,
        );
      edits.push(...(await planPod(workload, request, { images: this.images, warn, onConflict, upgrades: true })));
    }

    const used = new Set(workloads.map(({ template }) => template.path.join('/')));
    for (const annotation of annotations) {
      const template = templateOf(annotation);
      if (template && used.has(template.path.join('/'))) continue;
      warn(
        annotation,
        `${annotation.step} has no effect here: inject reads it only in metadata.annotations, beside a spec that has containers`,
      );
    }
    return edits;
  }
}
