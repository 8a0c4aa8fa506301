<?xml version="1.0" encoding="UTF-8"?>
<!-- In concentrations: A' = feed - 2 k1 A^2 + 2 k2 B and B' = k1 A^2 - (k2 + k3) B, in a cell of one femtolitre. -->
<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4">
  <model id="dimer">
    <listOfCompartments><compartment id="cell" size="1e-15"/></listOfCompartments>
    <listOfSpecies>
      <species id="A" compartment="cell" initialConcentration="1"/>
      <species id="B" compartment="cell" initialConcentration="0"/>
      <species id="feed" compartment="cell" initialConcentration="0.25" boundaryCondition="true"/>
    </listOfSpecies>
    <listOfParameters>
      <parameter id="k1"/>
      <parameter id="k2" value="0.5"/>
      <parameter id="k3" value="0.3"/>
      <parameter id="affinity" value="1.2"/>
      <parameter id="total" constant="false"/>
    </listOfParameters>
    <listOfInitialAssignments>
      <initialAssignment symbol="k1">
        <math xmlns="http://www.w3.org/1998/Math/MathML"><apply><times/><ci>affinity</ci><ci>k2</ci></apply></math>
      </initialAssignment>
    </listOfInitialAssignments>
    <listOfRules>
      <assignmentRule variable="total">
        <math xmlns="http://www.w3.org/1998/Math/MathML"><apply><plus/><ci>A</ci><ci>B</ci><ci>B</ci></apply></math>
      </assignmentRule>
    </listOfRules>
    <listOfReactions>
      <reaction id="supply" reversible="false">
        <listOfReactants><speciesReference species="feed"/></listOfReactants>
        <listOfProducts><speciesReference species="A"/></listOfProducts>
        <kineticLaw><math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply><times/><ci>cell</ci><ci>feed</ci></apply>
        </math></kineticLaw>
      </reaction>
      <reaction id="bind" reversible="false">
        <listOfReactants><speciesReference species="A" stoichiometry="2"/></listOfReactants>
        <listOfProducts><speciesReference species="B"/></listOfProducts>
        <kineticLaw><math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply><times/><ci>cell</ci><ci>k1</ci><ci>A</ci><ci>A</ci></apply>
        </math></kineticLaw>
      </reaction>
      <reaction id="split" reversible="false">
        <listOfReactants><speciesReference species="B"/></listOfReactants>
        <listOfProducts><speciesReference species="A" stoichiometry="2"/></listOfProducts>
        <kineticLaw><math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply><times/><ci>cell</ci><ci>k2</ci><ci>B</ci></apply>
        </math></kineticLaw>
      </reaction>
      <reaction id="decay" reversible="false">
        <listOfReactants><speciesReference species="B"/></listOfReactants>
        <kineticLaw><math xmlns="http://www.w3.org/1998/Math/MathML">
          <apply><times/><ci>cell</ci><ci>k3</ci><ci>B</ci></apply>
        </math></kineticLaw>
      </reaction>
    </listOfReactions>
  </model>
</sbml>
