package kubernetes

import (
	"encoding/json"
	"slices"
)

// withOverlay returns a copy of a pod's template with the target's own settings over it.
// In the copy every mapping is an object, and every list a []any.
func withOverlay(template object, overlay json.RawMessage) object {
	var base, over object
	data, _ := json.Marshal(template) // It is plain data.
	_ = json.Unmarshal(data, &base)
	if json.Unmarshal(overlay, &over) != nil {
		return base // There is none.
	}

	// A container with no name is the job's.
	for _, item := range items(child(over, "spec"), "containers") {
		if container, ok := item.(object); ok && container["name"] == nil {
			container["name"] = mainContainer
		}
	}
	return mergeObjects(base, over)
}

// mergeObjects changes base. A null removes a key.
func mergeObjects(base, over object) object {
	for key, value := range over {
		switch value := value.(type) {
		case nil:
			delete(base, key)
		case object:
			mergeObjects(child(base, key), value)
		case []any:
			base[key] = mergeLists(items(base, key), value)
		default:
			base[key] = value
		}
	}
	return base
}

// mergeLists merges the items that stand for the same thing, and appends the others.
func mergeLists(base, over []any) []any {
	for _, item := range over {
		id := identityOf(item)
		at := slices.IndexFunc(base, func(other any) bool { return id != "" && identityOf(other) == id })
		if at < 0 {
			base = append(base, item)
			continue
		}
		mergeObjects(base[at].(object), item.(object))
	}
	return base
}

// identityOf returns a mount's path, since one volume may be mounted twice, or any other item's name, or "".
func identityOf(item any) string {
	fields, _ := item.(object)
	if path, isMount := fields["mountPath"].(string); isMount {
		return path
	}
	name, _ := fields["name"].(string)
	return name
}

// child returns the object at a path below another, and makes it if it is not there.
func child(parent object, path ...string) object {
	for _, key := range path {
		next, isObject := parent[key].(object)
		if !isObject {
			next = object{}
			parent[key] = next
		}
		parent = next
	}
	return parent
}

func items(parent object, key string) []any {
	found, _ := parent[key].([]any)
	return found
}

// firstOf returns the first object in a list. It is an empty one if the overlay has removed the list.
func firstOf(parent object, key string) object {
	for _, item := range items(parent, key) {
		if first, ok := item.(object); ok {
			return first
		}
	}
	return object{}
}

// requireAnyOf keeps a pod to the nodes that meet one of some conditions, besides those that it has already.
func requireAnyOf(template object, alternatives []object) {
	if len(alternatives) == 0 {
		return
	}
	required := child(template, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
	earlier := items(required, "nodeSelectorTerms")
	if earlier == nil {
		earlier = []any{object{}}
	}

	// A node must meet all of one term, so each earlier term is joined with each alternative.
	var terms []any
	for _, item := range earlier {
		term, _ := item.(object)
		for _, alternative := range alternatives {
			joined := mergeObjects(object{}, term)
			terms = append(terms, mergeObjects(joined, alternative))
		}
	}
	required["nodeSelectorTerms"] = terms
}

// labelIn is the condition that a node has a label with one of some values.
func labelIn(label string, values ...string) object {
	return object{"matchExpressions": []any{object{"key": label, "operator": "In", "values": values}}}
}
