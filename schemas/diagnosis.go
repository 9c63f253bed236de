package schemas

// DiagnoseConfig says how a slow part is searched for.
type DiagnoseConfig struct{}

// Diagnosis is what the search for a slow part found.
type Diagnosis struct{}

// Exclusion records the nodes that a run left out.
type Exclusion struct{}
