package kube

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/internal/platform"
)

// This file cuts down the fields of which only some values may be kept.

var (
	allowedFlags = platform.ContainerFlags()
	allowedKeys  = platform.ConfigMapKeys()
)

// otherArguments stands for those that were removed. It tells a flag that is not set from one that is not shown.
const otherArguments = "..."

func trimContainers(pod map[string]any) {
	mayBeAgent, _, _ := unstructured.NestedBool(pod, "spec", "hostNetwork")
	for _, container := range objectsAt(pod, "spec", "containers") {
		trimProbe(container)
		command, _ := container["command"].([]any)
		args, _ := container["args"].([]any)
		delete(container, "command")
		delete(container, "args")
		kept := keepFlags(slices.Concat(command, args))
		if len(kept) == 0 && len(command)+len(args) > 0 && mayBeAgent {
			kept = []any{otherArguments}
		}
		if len(kept) > 0 {
			container["args"] = kept
		}
	}
}

// keepFlags returns the allowed flags of a command line, as "--flag=value" or as "--flag" and "value".
func keepFlags(words []any) (kept []any) {
	valueMayFollow := false
	for _, element := range words {
		word, _ := element.(string)
		name, _, hasValue := strings.Cut(word, "=")
		isAllowed := slices.Contains(allowedFlags, name)
		isValue := valueMayFollow && !strings.HasPrefix(word, "-")
		if isAllowed || isValue {
			kept = append(kept, word)
		}
		valueMayFollow = isAllowed && !hasValue
	}
	return kept
}

// trimProbe removes a readiness probe that proves no port of the pod open: one that runs a command, or dials another host.
func trimProbe(container map[string]any) {
	probe, _ := container["readinessProbe"].(map[string]any)
	for _, field := range probe {
		action, _ := field.(map[string]any)
		if action["host"] == nil {
			return
		}
	}
	delete(container, "readinessProbe")
}

// trimConfigMap keeps the allowed keys. It returns nil for a ConfigMap that has none.
func trimConfigMap(configMap map[string]any) any {
	name, _, _ := unstructured.NestedString(configMap, "metadata", "name")
	if allowedKeys[name] == nil {
		return nil
	}
	data, _ := configMap["data"].(map[string]any)
	kept := map[string]any{}
	for _, key := range allowedKeys[name] {
		if value, ok := data[key].(string); ok {
			kept[key] = keepFields(name, key, value)
		}
	}
	configMap["data"] = kept
	return configMap
}

// keepFields cuts a value that is a whole YAML file down to the lines of the fields that are read from it.
func keepFields(configMap, key, value string) string {
	var fields []string
	for _, setting := range settingsOf(ConfiguredBy(configMap)) {
		if setting.Key == key && setting.Field != "" {
			fields = append(fields, setting.Field+":")
		}
	}
	if len(fields) == 0 {
		return value
	}
	var kept strings.Builder
	for line := range strings.Lines(value) {
		if words := strings.Fields(line); len(words) >= 2 && slices.Contains(fields, words[0]) {
			kept.WriteString(words[0] + " " + words[1] + "\n")
		}
	}
	return kept.String()
}

// ConfiguredBy returns the component that has its settings in a ConfigMap, or nil.
func ConfiguredBy(configMap string) *platform.Component {
	for _, component := range platform.All {
		if slices.ContainsFunc(settingsOf(component), func(s platform.Setting) bool { return s.ConfigMap == configMap }) {
			return component
		}
	}
	return nil
}

func settingsOf(component *platform.Component) []platform.Setting {
	if component == nil || component.Dataplane == nil {
		return nil
	}
	return component.Dataplane.ReplacesProxy
}
