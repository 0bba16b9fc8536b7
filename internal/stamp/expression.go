package stamp

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	_ "time/tzdata" // An expression may name a time zone, and the image has no files of them.

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/signet-k8s/signet/internal/text"
)

const (
	objectVariable = "object"
	shardVariable  = "shard"
	// A tenth of what Kubernetes allows one admission expression: about 10 ms.
	costLimit = 100_000
)

// The libraries are those of the oldest supported Kubernetes, so an upgrade changes no key.
var celEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	set, err := environment.MustBaseEnvSet(version.MajorMinor(1, 34)).Extend(environment.VersionedOptions{
		IntroducedVersion: version.MajorMinor(1, 0),
		EnvOptions: []cel.EnvOption{
			cel.Variable(objectVariable, cel.DynType),
			quantityArithmetic("add", (*resource.Quantity).Add),
			quantityArithmetic("sub", (*resource.Quantity).Sub),
		},
	})
	if err != nil {
		return nil, err
	}
	return set.Env(environment.NewExpressions)
})

type expression struct {
	path    string
	program cel.Program
	fields  []Field
}

func (e *expression) readsBody() bool { return slices.ContainsFunc(e.fields, Field.inBody) }

func compileExpression(source, path string) (*expression, error) {
	program, tree, err := compileProgram(source, cel.StringType)
	if err != nil {
		return nil, err
	}
	return &expression{path: path, program: program, fields: fieldsRead(tree)}, nil
}

// compileProgram compiles CEL that yields a type, or an optional of it. variables are those besides the object.
func compileProgram(source string, yields *cel.Type, variables ...cel.EnvOption) (cel.Program, *ast.AST, error) {
	env, err := celEnvironment()
	if err == nil && len(variables) > 0 {
		env, err = env.Extend(variables...)
	}
	if err != nil {
		return nil, nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, nil, fmt.Errorf("does not compile: %d:%d: %s", first.Location.Line(), first.Location.Column()+1,
			text.ClipLine(first.Message, 200))
	}
	if out := checked.OutputType(); !out.IsAssignableType(yields) && !out.IsAssignableType(cel.OptionalType(yields)) {
		return nil, nil, fmt.Errorf("must yield a %s, not %s", yields, out)
	}
	program, err := env.Program(checked, cel.CostLimit(costLimit))
	if err != nil {
		return nil, nil, fmt.Errorf("does not compile: %w", err)
	}
	return program, checked.NativeRep(), nil
}

// eval returns the expression's string, which is empty where it yields nothing.
func (e *expression) eval(view map[string]any) (string, error) {
	value, err := run[types.String](e.program, map[string]any{objectVariable: sorted{}.NativeToValue(view)})
	return string(value), err
}

// run returns what a program yields, or the zero value if that is nothing or it reads what is absent.
func run[T ref.Val](program cel.Program, variables map[string]any) (result T, _ error) {
	value, _, err := program.Eval(variables)
	if err != nil {
		// CEL does not export the type of these errors.
		if text := err.Error(); strings.HasPrefix(text, "no such key") || strings.HasPrefix(text, "index out of bounds") {
			return result, nil
		}
		return result, errors.New(text.ClipLine(err.Error(), 120))
	}
	if optional, ok := value.(*types.Optional); ok {
		if !optional.HasValue() {
			return result, nil
		}
		value = optional.GetValue()
	}
	result, ok := value.(T)
	if !ok && value != types.NullValue {
		return result, fmt.Errorf("yields %s, not a %s", value.Type().TypeName(), result.Type().TypeName())
	}
	return result, nil
}
