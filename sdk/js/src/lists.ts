// The actions on the lists of addresses that a server keeps.

import type { Address, Client } from 'viem';

import { callAny } from './server.js';
import type { EditListParameters, ListEdit, ListInfo, ListParameters } from './types.js';

const maxEdit = 100_000;

/** Adds addresses, all or none, and makes the list if need be. Every block made after it resolves is matched against them. */
export function addToList(client: Client, parameters: EditListParameters): Promise<ListEdit> {
  return edit(client, 'ethpush_addToList', parameters);
}

/** Removes addresses, all or none, from a list that exists. */
export function removeFromList(client: Client, parameters: EditListParameters): Promise<ListEdit> {
  return edit(client, 'ethpush_removeFromList', parameters);
}

async function edit(client: Client, method: string, { name, addresses }: EditListParameters): Promise<ListEdit> {
  if (addresses.length > maxEdit) throw new RangeError(`an edit takes at most ${maxEdit} addresses, and this has ${addresses.length}: split it`);
  return callAny(client, method, [name, addresses]);
}

/** Yields a list's addresses in lower case, ascending. It reads a page at a time, so an edit made meanwhile may or may not show. */
export async function* getList(client: Client, { name }: ListParameters): AsyncIterableIterator<Address> {
  let after: Address | undefined;
  for (;;) {
    const { size, addresses } = await callAny<{ size: number; addresses: Address[] }>(client, 'ethpush_getList', [name, { after }]);
    yield* addresses;
    if (addresses.length === 0 || addresses.length === size) return;
    after = addresses.at(-1);
  }
}

/** Resolves to the name and size of each of this client's lists. */
export function getLists(client: Client): Promise<ListInfo[]> {
  return callAny(client, 'ethpush_getLists', []);
}

/** Deletes a list, and so ends the streams that name it. */
export async function deleteList(client: Client, { name }: ListParameters): Promise<void> {
  await callAny(client, 'ethpush_deleteList', [name]);
}
