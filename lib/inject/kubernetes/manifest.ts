// Injects every workload of a stream of manifests, or of the ResourceList that kustomize gives to a function.
import type { Mapping } from '../../documents/data.js';
import type { Edit } from '../../documents/edits.js';
import type { Document, Field } from '../../documents/field.js';
import { parseDocuments } from '../../documents/parse.js';
import { rewriteDocument } from '../../documents/rewrite.js';
import type { Source } from '../../documents/source.js';
import { yieldToSignals } from '../../io/tasks.js';
import { UsageError } from '../../log/errors.js';
import { didYouMean, quoted, suggestOneOf } from '../../log/text.js';
import { type Environment, keyword, splitList } from '../../values/basic.js';
import {
  checkOptions,
  type ImageLookup,
  type InjectOptions,
  type InjectSettings,
  isSettingName,
  openImageLookup,
  parseItems,
  parseWords,
  SETTING_NAMES,
  SETTINGS,
} from '../settings.js';
import { noSuchContainer } from './checks.js';
import { planPod } from './pod.js';
import { requestFor } from './request.js';
import {
  ADVICE_FOR_INJECT,
  findAnnotations,
  findWorkloads,
  isResourceList,
  type KubernetesObject,
  objectsIn,
  PREFIX,
  readField,
  templateOf,
  type Warn,
  type Workload,
} from './workloads.js';

interface Injected {
  text: string;
  warnings: string[];
}

const NOTHING_ASKED = `nothing was injected: give --keystones, or annotate a pod template with ${PREFIX}keystones`;
const NO_WORKLOAD = `holds no Pod, Job or other workload. A custom resource needs ${PREFIX}keystones on its pod template`;
const COMMAND_KEY = 'command.';
const CONFIG_KEYS = [...SETTING_NAMES, 'resolve-images', 'no-pin', 'registry-mirror', `${COMMAND_KEY}CONTAINER`];

/** A warning, for the `results` of a ResourceList. */
interface Result {
  message: string;
  /** The object that the warning is about. */
  object: Field | undefined;
}

/** Throws a `UsageError` at the first thing that would not work, so half a manifest is never printed. */
export async function injectManifest(source: Source, options: InjectOptions, env: Environment): Promise<Injected> {
  const warnings = new Set<string>();
  const begin = async (chosen: InjectOptions): Promise<Injection> => {
    checkOptions(chosen);
    return new Injection(source, chosen.settings, await openImageLookup(chosen, env), warnings);
  };
  /** Serves every document but a ResourceList, which brings settings of its own. */
  let byFlags: Injection | undefined;
  let [text, done, sawResourceList] = [source.bom, 0, false];

  for (const document of parseDocuments(source, refuseLateMerge)) {
    const { root } = document;
    let edits: Edit[];
    if (isResourceList(root)) {
      sawResourceList = true;
      const injection = await begin(readFunctionConfig(root, options));
      edits = await injection.plan(document);
      injection.finish();
      edits.push(...addResults(root, injection.results));
    } else {
      edits = await (byFlags ??= await begin(options)).plan(document);
    }
    if (edits.length === 0) continue;
    text += source.text.slice(done, document.start) + rewriteDocument(document, edits);
    done = document.end;
    // A signal that came meanwhile must be seen before anything is printed.
    await yieldToSignals();
  }
  if (!sawResourceList) byFlags ??= await begin(options);
  byFlags?.finish();
  return { text: text + source.text.slice(done), warnings: [...warnings] };
}

/** kubectl and the YAML standard read such a key differently. */
function refuseLateMerge(field: Field): void {
  if (field.node?.precedesMerge) {
    field.refuse(`kubectl lets the << after ${quoted(field.label)} override it: move << above the other keys`);
  }
}

/** Applies one set of settings to any number of documents. */
class Injection {
  readonly results: Result[] = [];
  /** The names of all the containers so far. */
  private readonly names = new Set<string>();
  private firstPlace: string | undefined;
  /** The first workload that took its roles from the settings. The message about an unknown sidecar points at it. */
  private firstWithRoles: Workload | undefined;
  private wasAsked = false;

  constructor(
    private readonly source: Source,
    private readonly settings: InjectSettings,
    private readonly images: ImageLookup | undefined,
    private readonly warnings: Set<string>,
  ) {}

  async plan({ root, start, end }: Document): Promise<Edit[]> {
    const mayHaveAnnotations = this.source.text.slice(start, end).includes('epitaph');
    const edits: Edit[] = [];
    for (const object of objectsIn(root)) {
      edits.push(...(await this.planObject(object, mayHaveAnnotations ? findAnnotations(object.value) : [])));
      // Node sees a signal only between tasks.
      await yieldToSignals();
    }
    return edits;
  }

  /** Each workload takes only the names that it has, so a misspelt name shows only after the last document. */
  finish(): void {
    const { source, settings, names, firstPlace, firstWithRoles } = this;
    const keystone = settings.keystones.find((name) => !names.has(name));
    if (keystone !== undefined) {
      const lack = source.text.trim() === '' ? 'is empty' : NO_WORKLOAD;
      const fix = firstPlace ? suggestOneOf(keystone, [...names]) : `: the input ${lack}`;
      throw new UsageError(
        `${firstPlace ?? source.name}: --keystones: no container is named ${quoted(keystone)}${fix}`,
      );
    }
    const sidecar = settings.sidecars.find((name) => !names.has(name));
    if (sidecar !== undefined) {
      firstWithRoles?.spec.get('containers').refuse(noSuchContainer(sidecar, 'sidecars', firstWithRoles));
    }
    if (!this.wasAsked) return this.warnOfSettings(NOTHING_ASKED);
    // These only get a warning, since one command line may serve manifests of which only some have the container.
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
      for (const { name } of workload.wrappable) this.names.add(name);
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

/**
 * A ResourceList's `functionConfig` is a ConfigMap, or any kind with a `spec`. Its keys are named as the flags, and win
 * over them.
 */
function readFunctionConfig(list: Field, flags: InjectOptions): InjectOptions {
  const config = list.get('functionConfig');
  const commands = new Map(flags.settings.commands);
  const options = { ...flags, settings: { ...flags.settings, commands } };
  const holder = config.get(config.get('spec').isEmpty ? 'data' : 'spec');
  for (const key of holder.keys()) {
    const value = holder.get(key);
    if (key.startsWith(COMMAND_KEY)) {
      commands.set(
        key.slice(COMMAND_KEY.length),
        value.isList ? value.texts() : readField(value, value.text(), parseWords),
      );
      continue;
    }
    const text = value.isList ? value.texts().join(',') : (value.optionalText() ?? '');
    const isTrue = (): boolean => readField(value, text, keyword('true', 'false')) === 'true';
    if (isSettingName(key)) options.settings[key] = readField(value, text, () => parseItems(SETTINGS[key], text));
    else if (key === 'resolve-images') options.resolveImages = isTrue();
    else if (key === 'no-pin') options.pin = !isTrue();
    else if (key === 'registry-mirror') options.mirrors = splitList(text);
    else value.refuse(`unknown setting ${quoted(key)} in functionConfig${suggestOneOf(key, CONFIG_KEYS)}`);
  }
  return options;
}

function addResults(list: Field, results: readonly Result[]): Edit[] {
  const items = results.map(({ message, object }): Mapping => ({
    message,
    severity: 'warning',
    ...(object && { resourceRef: referenceTo(object) }),
  }));
  return items.length > 0 ? [{ op: 'insert', path: list.get('results').path, at: 'end', items }] : [];
}

function referenceTo(object: Field): Mapping {
  const fields = [
    object.get('apiVersion'),
    object.get('kind'),
    object.get('metadata', 'name'),
    object.get('metadata', 'namespace'),
  ];
  return Object.fromEntries(fields.filter(({ isEmpty }) => !isEmpty).map((field) => [field.step, field.text()]));
}
